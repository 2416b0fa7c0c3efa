"""Short spellings for tables of op tests, whose operands are named x, y, z and w."""

import numpy as np
import pytest
from support.ops import function_text

import relaxscript as rx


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


def noise(*shape, dtype="float32", seed=0):
    return np.random.default_rng([seed, *shape]).uniform(-4, 4, shape).astype(dtype)


def named(*arrays):
    return dict(zip("xyzw", map(np.asarray, arrays), strict=False))


def refuse_running(call, message, *arrays):
    """Assert that the call passes the checker, and that running it is one error on its line."""
    types = {name: f'R.Tensor({x.shape}, "{x.dtype.name}")' for name, x in named(*arrays).items()}
    module = rx.parse(function_text(call, types))
    with pytest.raises(rx.Error) as caught:
        rx.run(module, "main", *map(np.asarray, arrays))
    (found,) = caught.value.diagnostics
    assert message in found.full_message
    assert found.line == 3
