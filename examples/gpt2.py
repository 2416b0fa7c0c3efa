"""GPT-2 written with `relaxscript.nn`: one function for text of any length.

    python examples/gpt2.py export gpt2.rx
    python examples/gpt2.py generate "The capital of France is"

`generate` needs `pip install "relaxscript[gpt2]"`, and downloads distilbert/distilgpt2 (350 MB) once.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path

import click
import numpy as np

import relaxscript as rx
from relaxscript import nn


@dataclass(frozen=True)
class Config:
    """Named as in a model's config.json. The defaults are distilgpt2's."""

    vocab_size: int = 50257
    n_positions: int = 1024
    n_embd: int = 768
    n_layer: int = 6
    n_head: int = 12
    layer_norm_epsilon: float = 1e-5
    eos_token_id: int = 50256


class Projection(nn.Module):
    """A linear layer whose weight is (in, out), which is how GPT-2's were published."""

    def __init__(self, inputs: int, outputs: int):
        self.weight = nn.Parameter((inputs, outputs))
        self.bias = nn.Parameter((outputs,))

    def forward(self, x: nn.Tensor) -> nn.Tensor:
        return x @ self.weight + self.bias


class Attention(nn.Module):
    def __init__(self, config: Config):
        self.heads = config.n_head
        self.c_attn = Projection(config.n_embd, 3 * config.n_embd)
        self.c_proj = Projection(config.n_embd, config.n_embd)

    def forward(self, x: nn.Tensor) -> nn.Tensor:
        batch, length, width = x.shape
        heads = self.c_attn(x).reshape(batch, length, 3 * self.heads, width // self.heads)
        query, key, value = nn.split(heads, 3, axis=2)
        mixed = nn.scaled_dot_product_attention(query, key, value, is_causal=True)
        return self.c_proj(mixed.reshape(x.shape))


class FeedForward(nn.Module):
    def __init__(self, config: Config):
        self.c_fc = Projection(config.n_embd, 4 * config.n_embd)
        self.c_proj = Projection(4 * config.n_embd, config.n_embd)

    def forward(self, x: nn.Tensor) -> nn.Tensor:
        return self.c_proj(nn.gelu(self.c_fc(x), approximate="tanh"))


class Block(nn.Module):
    def __init__(self, config: Config):
        self.ln_1 = nn.LayerNorm(config.n_embd, config.layer_norm_epsilon)
        self.attn = Attention(config)
        self.ln_2 = nn.LayerNorm(config.n_embd, config.layer_norm_epsilon)
        self.mlp = FeedForward(config)

    def forward(self, x: nn.Tensor) -> nn.Tensor:
        x = x + self.attn(self.ln_1(x))
        return x + self.mlp(self.ln_2(x))


class GPT2(nn.Module):
    def __init__(self, config: Config):
        self.wte = nn.Embedding(config.vocab_size, config.n_embd)
        self.wpe = nn.Embedding(config.n_positions, config.n_embd)
        self.h = nn.ModuleList(Block(config) for _ in range(config.n_layer))
        self.ln_f = nn.LayerNorm(config.n_embd, config.layer_norm_epsilon)

    def forward(self, tokens: nn.Tensor) -> nn.Tensor:
        """For each token, the logits of the one that follows it."""
        x = self.wte(tokens) + self.wpe(nn.arange(tokens.shape[1], dtype="int32"))
        return self.ln_f(self.h(x)) @ self.wte.weight.permute_dims()


def export(config: Config) -> tuple[rx.Module, list[tuple[str, nn.Parameter]]]:
    return GPT2(config).export({"forward": {"tokens": nn.spec.Tensor([1, "n"], "int32")}})


class Runner:
    """The exported model with its weights, which are named as in the published safetensors."""

    def __init__(self, config: Config, weights: Mapping[str, np.ndarray]):
        module, params = export(config)
        # Some checkpoints have this prefix and some do not.
        arrays = {name.removeprefix("transformer."): array for name, array in weights.items()}
        self.config = config
        self.weights = [arrays[name] for name, _ in params]
        self.forward = rx.Interpreter(module)["forward"]

    def logits(self, tokens: Sequence[int]) -> np.ndarray:
        return self.forward(np.array([tokens], np.int32), *self.weights)[0]

    def generate(self, prompt: Sequence[int], count: int) -> Iterator[int]:
        """Up to `count` tokens, each the likeliest after those before it."""
        tokens = list(prompt) or [self.config.eos_token_id]
        for _ in range(count):
            tokens.append(int(self.logits(tokens[-self.config.n_positions :])[-1].argmax()))
            if tokens[-1] == self.config.eos_token_id:
                return
            yield tokens[-1]


def load(folder: Path) -> Runner:
    from safetensors.numpy import load_file

    stated = json.loads((folder / "config.json").read_bytes())
    config = Config(**{field.name: stated[field.name] for field in fields(Config) if field.name in stated})
    return Runner(config, load_file(folder / "model.safetensors"))


@click.group(help="GPT-2 in Relax.")
def main() -> None:
    pass


@main.command("export")
@click.argument("file", type=click.File("w", encoding="utf-8"))
def export_command(file) -> None:
    """Write distilgpt2 as a script, with its weights as parameters."""
    file.write(export(Config())[0].script())


@main.command("generate")
@click.argument("prompt")
@click.option(
    "--model", default="distilbert/distilgpt2", help="A GPT-2 on Hugging Face, or a folder with one."
)
@click.option("--tokens", default=20, type=click.IntRange(0), help="How many tokens to add at most.")
def generate_command(prompt: str, model: str, tokens: int) -> None:
    """Continue the prompt."""
    try:
        from huggingface_hub import snapshot_download
        from tokenizers import Tokenizer
    except ImportError as error:
        raise click.ClickException(f'{error}; run pip install "relaxscript[gpt2]"') from None
    needed = ["config.json", "model.safetensors", "tokenizer.json"]
    folder = Path(model if Path(model).is_dir() else snapshot_download(model, allow_patterns=needed))
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    known = tokenizer.encode(prompt).ids
    click.echo(tokenizer.decode([*known, *load(folder).generate(known, tokens)]))


if __name__ == "__main__":
    main()
