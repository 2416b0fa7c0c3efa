"""Made-up contents for a cache or a recurrent state, so that two modules can be compared on the same ones.

Recorded test cases hold results that follow from these numbers and steps, so neither may change.
"""

from collections.abc import Iterator, Sequence
from copy import copy
from typing import Any

import numpy as np

from relaxscript.interpreter import undefined, values
from relaxscript.interpreter.kernels.registry import Array
from relaxscript.interpreter.runtime import attention
from relaxscript.interpreter.runtime.cache_config import Absent, Attention, Rotary
from relaxscript.interpreter.runtime.page_table import int32
from relaxscript.interpreter.runtime.paged_cache import PagedCache
from relaxscript.interpreter.runtime.recurrent_state import RecurrentState

_Results = Iterator[tuple[str, Array]]


class _Numbers:
    def __init__(self) -> None:
        # Unlike NumPy's newer generators, this one gives the same numbers in every release.
        self._generator = np.random.RandomState(0)

    def __call__(self, dtype: Any, *shape: int) -> Array:
        values.require_room(values.byte_size(shape, "float64"))
        return np.asarray(self._generator.standard_normal(shape)).astype(dtype)


def begin(state: PagedCache | RecurrentState, pasts: Sequence[int], lengths: Sequence[int]) -> None:
    """Add sequences with `pasts` made-up tokens each, and begin a step of these lengths."""
    for seq_id in range(len(pasts)):
        state.add_sequence(seq_id)
    if filled := {seq_id: past for seq_id, past in enumerate(pasts) if past}:
        state.begin_forward(list(filled), list(filled.values()))
        _fill(state, len(filled), _Numbers())
        state.end_forward()
    state.begin_forward(list(range(len(lengths))), lengths)


def _fill(state: PagedCache | RecurrentState, sequences: int, numbers: _Numbers) -> None:
    """Store something for the open step in every layer."""
    if isinstance(state, RecurrentState):
        for layer in range(state.layers):
            for index, first in enumerate(state.initial):
                state.set(layer, index, numbers(first.dtype, sequences, *first.shape))
        return
    config, tokens = state.config, state.step.tokens
    for layer, kind in config.layers.items():
        if kind is Attention.LATENT:
            attention.store(state, layer, numbers(config.dtype, tokens, config.key_size))
        else:
            attention.store(state, layer, *numbers(config.dtype, 2, tokens, config.kv_heads, config.key_size))


def exercise(state: Any) -> dict[str, Array]:
    """Take a new state through steps that call each of its kernels, and give what they compute."""
    if isinstance(state, PagedCache):
        results = _exercise_cache(state)
    else:
        results = _exercise_recurrent(state) if isinstance(state, RecurrentState) else iter(())
    found = {}
    with np.errstate(all="ignore"):
        for name, array in results:
            undefined.require_defined(array, f"the result of {name.replace('_', ' ')}", None)
            found[name] = array
    return found


def _exercise_recurrent(state: RecurrentState) -> _Results:
    begin(state, (0, 3), (1, 1))
    for index, first in enumerate(state.initial):
        state.get(0, index, data := np.zeros((2, *first.shape), first.dtype))
        yield f"get{index}", data
    _fill(state, 2, _Numbers())
    yield from state.contents().items()


def _variant(cache: PagedCache, **changes: Any) -> PagedCache:
    """An empty cache with the same kernels, and room for the steps below."""
    other = copy(cache)
    other.config = cache.config._replace(total_pages=256, chunk_size=256, **changes)
    other.clear()
    return other


def _attend(cache: PagedCache, numbers: _Numbers, lengths: dict[int, int], parents: Any = None) -> Array:
    config, (layer,), tokens = cache.config, cache.config.layers, sum(lengths.values())
    cache.begin_forward(list(lengths), list(lengths.values()), parents)
    out, scale = (
        np.zeros((tokens, config.query_heads, config.value_size), config.dtype),
        config.key_size**-0.5,
    )
    if config.layers[layer] is Attention.LATENT:
        _fill(cache, len(lengths), numbers)
        q = numbers(config.dtype, tokens, config.query_heads, config.key_size)
        attention.cross_attention(cache, layer, scale, q, out, np.zeros(out.shape[:2], np.float32))
    else:
        qkv = numbers(config.dtype, tokens, config.query_heads + 2 * config.kv_heads, config.key_size)
        attention.attention_with_fused_qkv(cache, layer, scale, qkv, out)
    cache.end_forward()
    return out


def _exercise_cache(whole: PagedCache) -> _Results:
    config, numbers = whole.config, _Numbers()
    for kind, layer in {kind: layer for layer, kind in config.layers.items()}.items():
        prefix = "" if kind is Attention.FULL else f"{kind.name.lower()}_layer_"
        cache = _variant(whole, layers={layer: kind})
        begin(cache, (18, 3), (1, 1))
        cache.popn(0, 1)
        cache.popn(1, 1)
        yield f"{prefix}prefill", _attend(cache, numbers, {0: 17, 1: 2})
        cache.fork_sequence(0, 2, 31)
        yield f"{prefix}decode_after_fork", _attend(cache, numbers, {2: 1, 1: 1, 0: 1})
        if kind is Attention.FULL:
            yield from _exercise_extras(cache, len(config.layers), numbers)
        yield f"{prefix}pages", cache.contents()[f"layer{layer}"]


def _exercise_extras(cache: PagedCache, layers: int, numbers: _Numbers) -> _Results:
    config, kernels = cache.config, cache.config.kernels

    def has(*needed: Any) -> bool:
        return not any(isinstance(kernel, Absent) for kernel in needed)

    if has(kernels.debug_get):
        pair = [np.zeros((layers, 20, config.kv_heads, config.key_size), config.dtype) for _ in "kv"]
        slots = int32(cache.sequences[0].slots(range(20), config.page_size))
        kernels.debug_get(*cache.memory.values(), slots, *pair, layers - 1)
        yield from zip(("debug_keys", "debug_values"), pair, strict=True)
    if (
        has(kernels.ragged_tree, kernels.paged_tree, kernels.compact)
        and not config.slides
        and config.rotary < 2
    ):
        yield "tree", _attend(cache, numbers, {0: 5, 1: 3}, (-1, 0, 0, 1, 2, -1, 0, 0))
        yield "second_tree", _attend(cache, numbers, {0: 2, 1: 1}, (4, 3, 2))
        cache.commit_accepted_token_tree_nodes((0, 1), (5, 3))
    if has(kernels.sliding_prefill, kernels.sliding_decode) and config.rotary_factors is None:
        sliding = _variant(cache, slides=True, rotary=config.rotary and Rotary.IN_ATTENTION)
        sliding.add_sequence(0)
        sliding.enable_sliding_window_for_seq(0, 24, 4)
        sliding.begin_forward((0,), (45,))
        _fill(sliding, 1, numbers)
        yield "sliding_prefill", _attend(sliding, numbers, {0: 3})
        yield "sliding_decode", _attend(sliding, numbers, {0: 1})
