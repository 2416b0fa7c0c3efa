import json
import runpy
from dataclasses import asdict
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from click.testing import CliRunner
from safetensors.numpy import save_file

import relaxscript as rx

gpt2 = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "examples" / "gpt2.py")))
TINY = gpt2.Config(vocab_size=11, n_positions=6, n_embd=8, n_layer=2, n_head=2, eos_token_id=99)
RANDOM = np.random.default_rng(0)
WEIGHTS = {
    name: RANDOM.normal(0, 0.5, param.shape).astype("f") for name, param in gpt2.GPT2(TINY).named_parameters()
}


def reference(tokens):
    def norm(x, name):
        x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
        return x * WEIGHTS[f"{name}.weight"] + WEIGHTS[f"{name}.bias"]

    def project(x, name):
        return x @ WEIGHTS[f"{name}.weight"] + WEIGHTS[f"{name}.bias"]

    n = len(tokens)
    x = WEIGHTS["wte.weight"][tokens] + WEIGHTS["wpe.weight"][:n]
    for block in "h.0", "h.1":
        heads = project(norm(x, f"{block}.ln_1"), f"{block}.attn.c_attn").reshape(n, 3, 2, 4)
        query, key, value = heads.transpose(1, 2, 0, 3)
        scores = np.tril(np.exp(query @ key.swapaxes(1, 2) / 2))
        mixed = (scores / scores.sum(2, keepdims=True) @ value).swapaxes(0, 1).reshape(n, 8)
        x = x + project(mixed, f"{block}.attn.c_proj")
        y = project(norm(x, f"{block}.ln_2"), f"{block}.mlp.c_fc")
        x = x + project(
            y / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (y + 0.044715 * y**3))), f"{block}.mlp.c_proj"
        )
    return norm(x, "ln_f") @ WEIGHTS["wte.weight"].T


@pytest.fixture
def runner(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({**asdict(TINY), "model_type": "gpt2"}))
    save_file(
        {f"transformer.{name}": array for name, array in WEIGHTS.items()}, tmp_path / "model.safetensors"
    )
    return gpt2.load(tmp_path)


def test_one_function_gives_the_logits_for_every_length(runner):
    for tokens in [3], [1, 10, 0], [5, 4, 3, 2, 1, 0]:
        np.testing.assert_allclose(runner.logits(tokens), reference(tokens), atol=1e-4)


def test_generation_goes_on_past_the_last_position(runner):
    tokens = [1, 2]
    for _ in range(7):
        tokens.append(reference(tokens[-6:])[-1].argmax())
    assert list(runner.generate([1, 2], 7)) == tokens[2:]


def test_the_exported_script_has_a_symbolic_length(tmp_path):
    result = CliRunner().invoke(gpt2.main, ["export", str(tmp_path / "gpt2.rx")])
    assert result.exit_code == 0
    assert str(rx.load(tmp_path / "gpt2.rx")["forward"].ret) == 'R.Tensor((1, n, 50257), "float32")'
