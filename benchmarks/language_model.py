"""The time for each token of SmolLM2-135M through a paged cache, against its bare matrix-vector products.

The weights are random and bound. A token's time is the mean over two pages, so it includes planning again
as the cache grows. The bare products are timed between the tokens, by NumPy on float32 matrices.
"""

import argparse
import json
import runpy
import time
from pathlib import Path
from statistics import mean
from types import SimpleNamespace

import numpy as np
from timing import duration, process, table, times

import relaxscript as rx
from relaxscript import nn

smollm2 = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[1] / "examples/smollm2/smollm2.py")))
# The weights that share a scale, and those in one word.
GROUP, WORD = 32, 8
TOKENS = 2 * smollm2.PAGE
UNPACK = rx.parse(f"""
@T.prim_func
def unpack(w: T.handle, s: T.handle, out: T.handle):
    rows, columns = T.int64(), T.int64()
    weight = T.match_buffer(out, (rows, columns), "float32")
    words = T.match_buffer(w, (rows, columns // {WORD}), "uint32")
    scales = T.match_buffer(s, (rows, columns // {GROUP}), "float32")
    for i, j in T.grid(rows, columns):
        level: T.let[T.uint32] = words[i, j // {WORD}] >> T.Cast("uint32", j % {WORD} * 4) & T.uint32(15)
        weight[i, j] = (T.Cast("float32", level) - T.float32(7.5)) * scales[i, j // {GROUP}]
""")["unpack"]
TRANSFORMERS = """
import json, sys, time, torch, transformers
sizes, context, count, clock = json.loads(sys.argv[1]), *map(int, sys.argv[2:4]), getattr(time, sys.argv[4])
model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes)).eval()
with torch.inference_mode():
    model(torch.ones(1, 2, dtype=int))
    start = clock()
    cache = model(torch.ones(1, context, dtype=int), logits_to_keep=1).past_key_values
    filled = clock()
    for _ in range(count):
        model(torch.ones(1, 1, dtype=int), past_key_values=cache)
print(json.dumps({"prefill": filled - start, "token": (clock() - filled) / count}))
"""


class Linear4(nn.Module):
    """A linear layer with 4-bit weights, which a kernel unpacks."""

    def __init__(self, inputs, outputs, bias):
        self.words = nn.Parameter((outputs, inputs // WORD), "uint32")
        self.scales = nn.Parameter((outputs, inputs // GROUP))

    def forward(self, x):
        weight = nn.Tensor.placeholder((self.words.shape[0], x.shape[-1]), "float32")
        return x @ nn.tensor_ir_op(UNPACK, "unpack", [self.words, self.scales], weight).permute_dims()


def random_weights(model):
    generator = np.random.default_rng(0)
    return [
        generator.integers(0, 2**32, param.shape, "uint32")
        if param.dtype == "uint32"
        else (generator.random(param.shape, "float32") - 0.5) * (0.02 if "scales" in name else 0.1)
        for name, param in model.named_parameters()
    ]


def measure(runner, matrices, context, clock):
    """The seconds for the prompt, for each token after it, and for the bare products."""
    vectors, tokens, bare = [np.ones(matrix.shape[1], "float32") for matrix in matrices], [], []
    runner.restart()
    start = clock()
    runner.extend([1] * context)
    prefill = clock() - start
    for token in range(TOKENS + 1):
        start = clock()
        runner.extend([token])
        tokens.append(clock() - start)
        for matrix, vector in zip(matrices, vectors, strict=True):
            matrix @ vector
        bare.append(clock() - start - tokens[-1])
    # The first token also plans the whole function.
    return prefill, mean(tokens[1:]), mean(bare[1:])


def rows(options):
    config = smollm2.Config(64, 64, 64, 1, 4, 2) if options.quick else smollm2.Config()
    plain, packed, clock = smollm2.SmolLM2(config), smollm2.SmolLM2(config, Linear4), options.clock
    weights = random_weights(plain)
    matrices = [weight for weight in weights[1:] if weight.ndim == 2]
    cases = {"float32": (plain.module(), weights), "4-bit": (packed.module(), random_weights(packed))}
    cases |= {path.name: (rx.load(path), weights) for path in options.dump}
    for name, (module, arrays) in cases.items():
        runner = smollm2.Runner(config, module, arrays)
        for context in options.contexts:
            prefill, token, bare = measure(runner, matrices, context, getattr(time, clock))
            yield [
                name,
                f"{context:,}",
                duration(prefill),
                duration(token),
                duration(bare),
                times(token / bare),
            ]
    for context in options.contexts if options.transformers else ():
        sizes = json.dumps(vars(config) | {"rope_theta": float(config.rope_theta)})
        peer = process([options.transformers, "-c", TRANSFORMERS, sizes, context, TOKENS, clock])
        yield ["transformers", f"{context:,}", duration(peer["prefill"]), duration(peer["token"]), "", ""]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--contexts", type=int, nargs="+", default=[32, 1024], help="tokens in the prompt")
    parser.add_argument("--quick", action="store_true", help="a tiny model, to see that it works")
    parser.add_argument("--dump", type=Path, nargs="+", default=[], help="scripts of the model to time too")
    parser.add_argument("--transformers", metavar="PYTHON", help="an interpreter with torch and transformers")
    parser.add_argument(
        "--clock", choices=["perf_counter", "process_time"], default="perf_counter", help="a clock of `time`"
    )
    columns = ["Model", "Context", "Prompt", "Each token", "Bare products", "Ratio"]
    table("SmolLM2-135M", columns, rows(parser.parse_args()))


if __name__ == "__main__":
    main()
