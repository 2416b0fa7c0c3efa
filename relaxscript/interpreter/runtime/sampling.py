"""The builtins that choose a token, and those that change logits in place beforehand.

Sums run in order and in float32, as TVM's do, so that the same uniform sample gives the same token.
"""

import numpy as np

from relaxscript.diagnostics import fault
from relaxscript.interpreter.kernels.registry import Array
from relaxscript.interpreter.runtime import checks
from relaxscript.interpreter.runtime.checks import misuse

_GREEDY_BELOW = 1e-6


def _row(value: Array, name: str, dtype: str = "float32") -> Array:
    """The last axis of a tensor whose other axes have size 1."""
    rank = max(checks.tensor(value, name).ndim, 1)
    return checks.tensor(value, name, (*[1] * (rank - 1), -1), dtype).reshape(-1)


def _ranked(scores: Array, name: str) -> Array:
    """The tokens by descending score. Ties keep their order."""
    if not scores.size or np.isnan(scores).any():
        raise misuse(f"cannot sample from `{name}`, which {'has NaN' if scores.size else 'is empty'}")
    return np.argsort(-scores, kind="stable")


def _pick(ranked: Array, probabilities: Array, top_p: float, uniform: float) -> int:
    """Sample from the fewest leading tokens whose probabilities reach `top_p`."""
    if not 0 <= checks.real(uniform, "uniform_sample") <= 1:
        raise misuse(f"expected 0 to 1 for `uniform_sample`, found {uniform}")
    sums = np.cumsum(probabilities)
    kept = sums[: np.searchsorted(sums.astype(float), checks.real(top_p, "top_p")) + 1]
    if not 0 < kept[-1] < np.inf:
        raise misuse(f"cannot sample from probabilities that add up to {kept[-1]}")
    shares = (kept / kept[-1]).astype(float)
    return int(ranked[min(np.searchsorted(shares, uniform, "right"), shares.argmax())])


def sample_top_p_from_logits(logits: Array, temperature: float, top_p: float, uniform_sample: float) -> int:
    row = _row(logits, "logits")
    ranked = _ranked(row, "logits")
    if checks.real(temperature, "temperature") < _GREEDY_BELOW:
        return int(ranked[0])
    weights = np.exp((row[ranked] - row[ranked[0]]) * np.float32(1 / temperature))
    return _pick(ranked, weights / np.cumsum(weights)[-1], top_p, uniform_sample)


def sample_top_p_from_prob(prob: Array, top_p: float, uniform_sample: float) -> int:
    row = _row(prob, "prob")
    ranked = _ranked(row, "prob")
    token = _pick(ranked, row[ranked], top_p, uniform_sample)
    # TVM tests the likeliest token against `top_p` itself, and not against the sum of the tokens kept.
    return int(ranked[0]) if uniform_sample * top_p < row[ranked[0]] else token


def multinomial_from_uniform(prob: Array, uniform_sample: Array) -> Array:
    rows, tokens = checks.tensor(prob, "prob", (-1, -1), "float32").shape
    if checks.tensor(uniform_sample, "uniform_sample", None, "float32").size != rows:
        raise misuse(f"`prob` has {rows} rows, but there are {uniform_sample.size} uniform samples")
    past = np.cumsum(prob, 1) > uniform_sample.reshape(rows, 1)
    return np.asarray(np.where(past.any(1), past.argmax(1), tokens - 1)[:, None], np.int64)


def _tokens(token_ids: Array, row: Array) -> Array:
    ids = _row(token_ids, "token_ids", "int32")
    if (outside := ids[(ids < 0) | (ids >= row.size)]).size:
        raise fault("index-out-of-range", f"expected tokens from 0 to {row.size - 1}, found {outside[0]}")
    return ids


def apply_repetition_penalty(logits: Array, token_ids: Array, penalty: float) -> None:
    row = _row(checks.output(logits, "logits"), "logits")
    ids, counts = np.unique(_tokens(token_ids, row), return_counts=True)
    factors = checks.real(penalty, "penalty") ** counts
    row[ids] = np.where(row[ids] <= 0, row[ids] * factors, row[ids] / factors)


def apply_presence_and_frequency_penalty(
    logits: Array, token_ids: Array, token_freqs: Array, presence: float, frequency: float
) -> None:
    row = _row(checks.output(logits, "logits"), "logits")
    ids = _tokens(token_ids, row)
    counts = checks.tensor(_row(token_freqs, "token_freqs", "int32"), "token_freqs", ids.shape)
    np.subtract.at(row, ids, counts * checks.real(frequency, "frequency") + checks.real(presence, "presence"))


def apply_softmax_with_temperature(logits: Array, temperature: float) -> None:
    row = _row(checks.output(logits, "logits"), "logits")
    if not checks.real(temperature, "temperature") > 0:
        raise misuse(f"expected a number above 0 for `temperature`, found {temperature}")
    weights = np.exp((row - row.max(initial=-np.inf)) / np.float64(temperature))
    row[:] = weights / weights.sum()
