"""Short spellings of operands and their types, so that a row of an op's table needs little but the call."""

import re

import ml_dtypes
import numpy as np

TYPES = {
    "f": 'R.Tensor((2, 3), "float32")',
    "h": 'R.Tensor((2, 3), "float16")',
    "i": 'R.Tensor((2, 3), "int32")',
    "long": 'R.Tensor((2, 3), "int64")',
    "b": 'R.Tensor((2, 3), "bool")',
    "scalar": 'R.Tensor((), "float32")',
    "byte": 'R.Tensor((), "int8")',
    "row": 'R.Tensor((3,), "float32")',
    "column": 'R.Tensor((2, 1), "float32")',
    "picks": 'R.Tensor((2, 1), "int64")',
    "w": 'R.Tensor((3, 4), "float32")',
    "cube": 'R.Tensor((2, 3, 4), "float32")',
    "nm": 'R.Tensor(("n", "m"), "float32")',
    "rank2": 'R.Tensor(dtype="float32", ndim=2)',
    "unranked": 'R.Tensor(dtype="float32")',
    "untyped": "R.Tensor((2, 3))",
    "opaque": "R.Tensor()",
    "s": "R.Shape(ndim=2)",
    "shaped": 'R.Tensor(s, "float32")',
    "p": "T.int64",
}
FLOATS = [np.float32, np.float64, np.float16, ml_dtypes.bfloat16]


def types_in(call):
    """The types of the operands that the call names, and of those that define their variables."""
    names = set(re.findall(r"\w+", call))
    names |= {"s"} if "shaped" in names else set()
    return {name: ty for name, ty in TYPES.items() if name in names}


def sample(shape, dtype=np.float32, low=-3, high=3, seed=0):
    return np.asarray(np.random.default_rng(seed).uniform(low, high, shape)).astype(dtype)


def noise(*shape, dtype="float32", seed=0):
    """A sample that differs from those of other shapes."""
    return sample(shape, dtype, -4, 4, [seed, *shape])


def named(*arrays):
    """The arrays as the operands x, y, z and w."""
    return dict(zip("xyzw", map(np.asarray, arrays), strict=False))


def tensor(*shape, dtype="float32"):
    """The text of a tensor type, as a parameter's annotation."""
    return f'R.Tensor({shape}, "{dtype}")'


def operand_types(text):
    """Types by name, from words such as "2,n" (float32), "2:int64", "#2" (rank only) and "?" (any rank)."""
    return dict(zip("xyzw", map(_tensor, text.split()), strict=False))


def type_text(text):
    """The printed type for one such word, or the tuple's for several."""
    types = [_tensor(word, quote="") for word in text.split()]
    return types[0] if len(types) == 1 else f"R.Tuple({', '.join(types)})"


def _tensor(word, quote='"'):
    shape, _, dtype = word.partition(":")
    dtype = f'"{dtype or "float32"}"'
    if shape == "?":
        return f"R.Tensor(dtype={dtype})"
    if shape.startswith("#"):
        return f"R.Tensor(dtype={dtype}, ndim={shape[1:]})"
    sizes = [size if size.isdigit() else quote + size + quote for size in shape.split(",") if size]
    return f"R.Tensor(({', '.join(sizes)}{',' * (len(sizes) == 1)}), {dtype})"
