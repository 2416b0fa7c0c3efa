"""Operands by short names, so that a row of an op's table needs only the call."""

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
