"""Ways to try one call of an op through the public API."""

import numpy as np
import pytest
from support.operands import named, tensor

import relaxscript as rx
from relaxscript.ops.traits import Sharing


def function_text(call, types):
    params = ", ".join(f"{name}: {ty}" for name, ty in types.items())
    return f"@R.function(pure=False)\ndef main({params}):\n    result = {call}\n    return result\n"


def infer(call, **types):
    """The text of the call's type, which must also survive a round trip.

    infer("R.add(x, x)", x='R.Tensor(("n",), "int8")') == 'R.Tensor((n,), "int8")'
    """
    module = rx.parse(function_text(call, types))
    rx.assert_structural_equal(module, rx.parse(module.script()))
    return str(list(module["main"].body.bindings)[-1].var.ty)


def refuse(call, message, **types):
    """Assert one error, inside the call, whose message holds `message`; give its diagnostic."""
    with pytest.raises(rx.Error) as caught:
        rx.parse(function_text(call, types))
    (found,) = caught.value.diagnostics
    assert message in found.full_message
    assert found.line == 3 and found.span.text in call
    return found


def run_op(call, **arrays):
    """The call's value on these arrays, checked to have the dtype and shape that were inferred."""
    types = {name: tensor(*x.shape, dtype=x.dtype.name) for name, x in arrays.items()}
    module = rx.parse(rx.parse(function_text(call, types)).script())
    before = {name: x.tobytes() for name, x in arrays.items()}
    result = rx.run(module, "main", *arrays.values())
    assert_has_type(result, module["main"].ret)
    assert "inplace" in call or before == {name: x.tobytes() for name, x in arrays.items()}
    assert_sharing_is_declared(module, arrays.values())
    return result


def assert_sharing_is_declared(module, inputs):
    """A kernel may give a view of an input only if the op's record says so."""
    *earlier, last = module["main"].body.bindings
    op = getattr(last.value, "op", None)
    if earlier or not op or not op.pure or op.calls or op.converts or op.sharing is not Sharing.NONE:
        return

    def check(binding, value, seconds):
        for array in value if isinstance(value, tuple) else (value,):
            assert not any(np.may_share_memory(array, x) for x in inputs), f"{op} must declare `sharing`"

    rx.Interpreter(module, callback=check)["main"](*inputs)


def refuse_running(call, message, *arrays):
    """Assert that the call passes the checker, and that running it is one error on its line."""
    types = {name: tensor(*x.shape, dtype=x.dtype.name) for name, x in named(*arrays).items()}
    module = rx.parse(function_text(call, types))
    with pytest.raises(rx.Error) as caught:
        rx.run(module, "main", *map(np.asarray, arrays))
    (found,) = caught.value.diagnostics
    assert message in found.full_message
    assert found.line == 3


def assert_has_type(value, ty):
    if hasattr(ty, "fields"):
        for item, field in zip(value, ty.fields, strict=True):
            assert_has_type(item, field)
    elif hasattr(ty, "vdevice"):
        assert isinstance(value, np.ndarray)
        assert ty.dtype in (None, value.dtype.name)
        assert ty.ndim in (-1, value.ndim)
        assert ty.dims in (None, value.shape)


def assert_close(found, expected, tolerance=None):
    """The one comparison for numeric tests: exact for integers, and by dtype's precision for floats."""
    if isinstance(expected, tuple | list) and isinstance(found, tuple):
        for got, want in zip(found, expected, strict=True):
            assert_close(got, want, tolerance)
        return
    found, expected = np.asarray(found), np.asarray(expected)
    assert found.shape == expected.shape
    if "float" not in found.dtype.name:
        np.testing.assert_array_equal(found, expected)
        return
    tolerance = tolerance or {"float64": 1e-9, "float32": 1e-4, "float16": 4e-3}.get(found.dtype.name, 2e-2)
    np.testing.assert_allclose(found.astype("float64"), expected.astype("float64"), tolerance, tolerance)
