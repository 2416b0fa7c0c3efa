import json
import runpy
import tracemalloc
from dataclasses import asdict, replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from click.testing import CliRunner
from safetensors.numpy import save_file

import relaxscript as rx

EXAMPLE = Path(__file__).parents[2] / "examples" / "smollm2"
smollm2 = SimpleNamespace(**runpy.run_path(str(EXAMPLE / "smollm2.py")))
# Four heads of four features, which share two heads of keys and values.
TINY = smollm2.Config(11, 16, 12, 2, 4, 2, max_position_embeddings=400, rope_theta=50, eos_token_id=99)
LAYER = {
    **{f"self_attn.{x}_proj": (rows, 16) for x, rows in zip("qkvo", (16, 8, 8, 16), strict=True)},
    "mlp.gate_proj": (12, 16),
    "mlp.up_proj": (12, 16),
    "mlp.down_proj": (16, 12),
    "input_layernorm": (16,),
    "post_attention_layernorm": (16,),
}
SHAPES = {"embed_tokens": (11, 16), "norm": (16,)}
SHAPES |= {f"layers.{i}.{name}": shape for i in range(2) for name, shape in LAYER.items()}
RANDOM = np.random.default_rng(0)
WEIGHTS = {name: RANDOM.normal(len(shape) == 1, 0.4, shape).astype("f") for name, shape in SHAPES.items()}
TEXT = RANDOM.integers(0, 11, 300).tolist()


def reference(tokens):
    """The logits after each token, with no cache."""

    def norm(x, name):
        return x / np.sqrt((x * x).mean(1, keepdims=True) + 1e-5) * WEIGHTS[name]

    def rotated(x):
        turned = (x[..., :2] + 1j * x[..., 2:]) * np.exp(1j * np.arange(n)[:, None] / [1, 50**0.5])
        return np.concatenate([turned.real, turned.imag], -1)

    n, x = len(tokens), WEIGHTS["embed_tokens"][tokens].astype(float)
    for layer in "layers.0", "layers.1":
        y = norm(x, f"{layer}.input_layernorm")
        q, k, v = (
            (y @ WEIGHTS[f"{layer}.self_attn.{name}_proj"].T).reshape(n, -1, 4).swapaxes(0, 1)
            for name in "qkv"
        )
        scores = np.tril(np.exp(rotated(q) @ rotated(k).repeat(2, 0).swapaxes(1, 2) / 2))
        mixed = (scores / scores.sum(2, keepdims=True) @ v.repeat(2, 0)).swapaxes(0, 1).reshape(n, 16)
        x = x + mixed @ WEIGHTS[f"{layer}.self_attn.o_proj"].T
        y = norm(x, f"{layer}.post_attention_layernorm")
        gate, up = (y @ WEIGHTS[f"{layer}.mlp.{name}_proj"].T for name in ("gate", "up"))
        x = x + gate / (1 + np.exp(-gate)) * up @ WEIGHTS[f"{layer}.mlp.down_proj"].T
    return norm(x, "norm") @ WEIGHTS["embed_tokens"].T


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    (folder / "config.json").write_text(json.dumps({**asdict(TINY), "tie_word_embeddings": True}))
    save_file({f"model.{name}.weight": x for name, x in WEIGHTS.items()}, folder / "model.safetensors")
    return folder


@pytest.mark.parametrize("ends", [(1, 2, 3), (15, 16, 17, 18), (5, 32, 33, 40), (299, 300)])
def test_the_logits_do_not_depend_on_how_the_tokens_arrive(folder, ends):
    runner, expected = smollm2.load(folder), reference(TEXT[: ends[-1]])
    for start, end in zip((0, *ends), ends, strict=False):
        np.testing.assert_allclose(runner.extend(TEXT[start:end]), expected[end - 1], atol=2e-4)


def test_generation_crosses_pages_and_starts_afresh(folder):
    runner, tokens = smollm2.load(folder), TEXT[:12]
    for _ in range(24):
        tokens.append(reference(tokens)[-1].argmax())
    runner.extend(TEXT[:50])
    assert list(runner.generate(tokens[:12], 24)) == tokens[12:]


def test_the_kernels_keep_the_sequences_of_a_batch_apart(folder):
    runner = smollm2.load(folder)
    runner.extend(TEXT[:20])
    runner.builtin("fork_sequence", 0, 1, 18)
    runner.builtin("add_sequence", 2)
    texts = [TEXT[:20], TEXT[:18], []]
    for last, count in (0, 3), (1, 1), (2, 1), (2, 2):
        order = [*{0, 1, 2} - {last}, last]
        new = RANDOM.integers(0, 11, (3, count)).tolist()
        for sequence, tokens in zip(order, new, strict=True):
            texts[sequence] += tokens
        runner.builtin("begin_forward", tuple(order), (count,) * 3)
        logits, _ = runner.prefill(runner.embed(np.int32(new).ravel())[None], runner.cache)
        runner.builtin("end_forward")
        np.testing.assert_allclose(logits[0, 0], reference(texts[last])[-1], atol=2e-4)


def test_a_dump_runs_with_its_own_kernels(folder, tmp_path):
    text, dump = smollm2.SmolLM2(TINY).module().script(), tmp_path / "dump.rx"
    errors = []
    for script in text, text.replace("T.sin(", "T.cos("):
        dump.write_text(script)
        errors.append(abs(smollm2.load(folder, dump).extend(TEXT[:9]) - reference(TEXT[:9])[-1]).max())
    assert errors[0] < 2e-4 < 0.1 < errors[1]


def test_the_exported_script_has_a_symbolic_length(tmp_path):
    result = CliRunner().invoke(smollm2.main, ["export", str(tmp_path / "smollm2.rx")])
    assert result.exit_code == 0
    assert str(rx.load(tmp_path / "smollm2.rx")["embed"].ret) == 'R.Tensor((n, 576), "float32")'


def test_a_step_copies_no_weight_that_is_not_bound():
    config = replace(TINY, vocab_size=50_000)
    model = smollm2.SmolLM2(config)
    weights = tuple(np.ones(param.shape, "f") for param in model.parameters())
    machine, x = rx.Interpreter(model.module()), np.ones((1, 1, 16), "f")
    machine["decode"](x, np.array([[3, 1]]), weights)
    tracemalloc.start()
    machine["decode"](x, np.array([[3, 1]]), weights)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < weights[-1].nbytes / 2
