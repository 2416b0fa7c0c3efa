"""Print, then parse: the module is equal and hashes alike, and printing it again changes nothing."""

import pickle
import random

import numpy as np
import pytest
from hypothesis import given, note
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from support import lowered, programs
from support.choices import AWKWARD_NAMES, AWKWARD_STRINGS
from support.properties import LONG, PROGRAMS, examples

import relaxscript as rx
from relaxscript import ops
from relaxscript.ir import Variable, dtypes
from relaxscript.ir.constants import numpy_dtype
from relaxscript.ir.traversal import variables_in, walk
from relaxscript.printer import script


def assert_round_trip(module):
    for types in True, False:
        text = script(module, types=types)
        again = rx.parse(text.encode().decode())
        rx.assert_structural_equal(module, again)
        assert rx.structural_equal(again, module)
        assert rx.structural_hash(module) == rx.structural_hash(again)
        assert script(again, types=types) == text


def test_every_op_is_generated():
    assert sorted([*programs.OPS, *lowered.OPS]) == list(ops.declared())


@pytest.mark.parametrize("op", programs.OPS)
def test_each_op(op):
    for seed in range(2 * (LONG or 1)):
        program = programs.single_call(random.Random(f"{op}{seed}"), op, "static", awkward=seed % 2)
        assert_round_trip(rx.parse(program.text))


@examples(150)
@given(PROGRAMS)
def test_modules(program):
    note(program.text)
    module = rx.parse(program.text)
    assert_round_trip(module)
    assert rx.structural_equal(module, pickle.loads(pickle.dumps(module)))


@examples(80)
@given(PROGRAMS, st.lists(st.sampled_from(AWKWARD_NAMES) | st.text(max_size=3), min_size=1, max_size=6))
def test_any_names(program, names):
    original, renamed = rx.parse(program.text), rx.parse(program.text)
    variables = [*variables_in(renamed), *(node for node in walk(renamed) if isinstance(node, Variable))]
    for index, variable in enumerate(dict.fromkeys(variables)):
        object.__setattr__(variable, "name", names[index % len(names)])
    note(renamed.script())
    assert rx.structural_equal(original, renamed)
    assert rx.structural_hash(original) == rx.structural_hash(renamed)
    assert_round_trip(renamed)


@pytest.mark.parametrize("name", AWKWARD_NAMES)
def test_a_function_of_any_name_is_refused_or_survives(name):
    builder, x = rx.BlockBuilder(), rx.Var(name, rx.TensorType([rx.SymVar(name)], "float32"))
    try:
        with builder.function(name, [x]):
            builder.emit_func_output(rx.op.add(x, rx.const(float("inf"))))
    except rx.Error as error:
        assert "expected an identifier" in str(error)
        return
    y = rx.Var("y", rx.TensorType([2], "float32"))
    with builder.function("caller", [y]):
        builder.emit_func_output(builder.call(name, y))
    assert_round_trip(builder.get())
    assert_round_trip(rx.parse(builder.get()[name].script()))


def returning(value, attrs=None):
    builder = rx.BlockBuilder()
    with builder.function("main", [], attrs):
        builder.emit_func_output(builder.emit(value))
    return builder.get()


@st.composite
def tensors(draw):
    """Any bits, so NaNs with payloads too; some are too large to be written inline."""
    dtype = numpy_dtype(draw(st.sampled_from(sorted([*dtypes.COMMON, "float8_e4m3fn", "float8_e5m2"]))))
    shape = draw(arrays.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=6))
    if (
        dtype.kind in "biuf"
        and dtype.type.__module__ == "numpy"
        and (dtype.kind == "b" or draw(st.booleans()))
    ):
        return draw(arrays.arrays(dtype, shape))
    return draw(arrays.arrays(f"u{dtype.itemsize}", shape)).view(dtype)


@examples(200)
@given(tensors())
def test_constants_keep_their_bits(array):
    module = returning(rx.const(array))
    assert_round_trip(module)
    found = np.asarray(rx.run(rx.parse(module.script()), "main"))
    assert (found.dtype, found.shape, found.tobytes()) == (array.dtype, array.shape, array.tobytes())


STRINGS = st.text() | st.sampled_from(AWKWARD_STRINGS)
SCALARS = STRINGS | st.floats() | st.integers(-(2**63), 2**63 - 1) | st.booleans()
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(STRINGS, inner, max_size=3),
    max_leaves=5,
)


@examples(150)
@given(st.lists(SCALARS, max_size=3), st.dictionaries(STRINGS, VALUES, max_size=3))
def test_scalars_strings_and_attributes(values, attrs):
    assert_round_trip(returning(tuple(values), attrs))
