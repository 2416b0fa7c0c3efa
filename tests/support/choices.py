"""Random choices, and the awkward values among them, as the text of a script."""

import json
import math

import numpy as np

from relaxscript.ir.constants import numpy_dtype

REALS = ("float32",) * 5 + ("float64", "float16")
INTEGERS = ("int32", "int32", "int64", "int64", "int8", "uint8", "int16", "uint32", "uint64")
NUMBERS = REALS * 2 + INTEGERS
DTYPES = (*NUMBERS, "bool", "bool")

AWKWARD_REALS = (
    *(math.nan, math.inf, -math.inf, 0.0, -0.0, 0.1, 1 / 3, 1e-7, 1e16, 65504.0),
    *(5e-324, 1e-45, 6e-8, 1.1754942e-38, 3.4028234663852886e38, 1.7976931348623157e308),
)
AWKWARD_INTEGERS = (-(2**63), 2**63 - 1, -(2**31), 2**31, 2**53 + 1, -1, 0)
AWKWARD_STRINGS = (
    *("", " ", 'a "quoted" word', "it's", '"""', "back\\slash\\", "# no comment", "two\nlines\r\n", "\t"),
    *("größe", "名前", "🙂", "\u2028", "\x00\x7f\x85", "{braces}", "float32", "R.Tensor"),
)
AWKWARD_NAMES = (
    *("R", "T", "I", "cls", "Module", "main", "metadata", "tvm", "TypeVar", "float", "range", "relax"),
    *("if", "lambda", "None", "True", "match", "_", "x", "x", "x_1", "lv", "gv", "n"),
    *("größe", "名前", "ﬁ", "fi", "", "0", "a.b", "a b", "🙂", "__debug__"),
)


class Text(str):
    """Part of a script, as opposed to a string in it."""


def written(value):
    """A Python value as a script spells it."""
    if isinstance(value, Text):
        return value
    if isinstance(value, str):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    if isinstance(value, list):
        return f"[{', '.join(map(written, value))}]"
    if isinstance(value, tuple):
        return f"({', '.join(map(written, value))}{',' * (len(value) == 1)})"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{written(key)}: {written(item)}' for key, item in value.items())}}}"
    return repr(value)


def arguments(*args, **keywords):
    """The inside of a call. A keyword that is None is left out."""
    named = (f"{name}={written(value)}" for name, value in keywords.items() if value is not None)
    return ", ".join([*map(written, args), *named])


class Choices:
    """`random` is a `random.Random`, or Hypothesis's stand-in, which shrinks towards each first option."""

    def __init__(self, random, awkward):
        self.random, self.awkward = random, awkward

    def between(self, low, high):
        return self.random.randint(low, high)

    def pick(self, *options):
        return options[self.between(0, len(options) - 1)]

    def chance(self, p):
        return self.between(0, 99) >= 100 - 100 * p

    def flag(self):
        return self.pick(None, True, False)

    def several(self, count, low, high):
        return [self.between(low, high) for _ in range(count)]

    def shuffled(self, items):
        left = list(items)
        return [left.pop(self.between(0, len(left) - 1)) for _ in range(len(left))]

    def axis(self, rank):
        return self.between(0, rank - 1) - self.pick(0, rank)

    def axes(self, rank, least=1):
        chosen = self.shuffled(range(rank))[: self.between(least, rank)]
        return [axis - self.pick(0, rank) for axis in chosen]

    def sizes(self, low=0, high=4, least=0):
        """A shape of a rank from `low` to `high`."""
        options = [size for size in (2, 3, 1, 4, 2, 3, 4, 5, 6) if size >= least]
        return tuple(
            0 if not least and self.chance(0.03) else self.pick(*options)
            for _ in range(self.between(low, high))
        )

    def real(self, *usual):
        return self.pick(*(AWKWARD_REALS if self.awkward and self.chance(0.4) else usual))

    def string(self):
        return self.pick(*AWKWARD_STRINGS) + self.pick(*AWKWARD_STRINGS) if self.awkward else "plain"

    def array(self, shape, dtype, within=None):
        """Small values, or `within` a half-open range. If awkward, a third of the free ones are extremes."""
        numbers = np.random.default_rng(self.between(0, 255))
        low, high = within or ((0, 2) if dtype == "bool" else (0, 9) if "uint" in dtype else (-4, 5))
        draw = numbers.uniform if "float" in dtype else numbers.integers
        values = np.asarray(draw(low, high, shape)).astype(numpy_dtype(dtype))
        if self.awkward and not within and dtype != "bool":
            ends = AWKWARD_REALS if "float" in dtype else (np.iinfo(dtype).min, np.iinfo(dtype).max)
            with np.errstate(over="ignore"):
                extremes = np.array(ends, values.dtype)[numbers.integers(0, len(ends), shape)]
            values = np.where(numbers.random(shape) < 1 / 3, extremes, values)
        return values
