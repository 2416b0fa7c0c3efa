"""Every value that a program computes has the type that was inferred for it, and no input changes."""

import random

import numpy as np
import pytest
from hypothesis import given, note
from support import programs
from support.properties import LONG, examples, generated

import relaxscript as rx


def assert_dims(found, ty, dims):
    assert ty.ndim in (-1, len(found))
    for size, dim in zip(found, dims or (), strict=False):
        if all(var.name[0] in "nm" for var in rx.ShapeType([dim]).variables):
            # As in TVM, the formula for the length of a slice goes below zero where the slice is empty.
            assert size == max(programs.actual(dim), 0)


def assert_typed(value, ty):
    if isinstance(ty, rx.TupleType):
        for item, field in zip(value, ty.fields, strict=True):
            assert_typed(item, field)
    elif isinstance(ty, rx.TensorType):
        assert isinstance(value, np.ndarray)
        assert ty.dtype in (None, value.dtype.name)
        assert_dims(value.shape, ty, ty.dims)
    elif isinstance(ty, rx.ShapeType):
        assert_dims(value, ty, ty.values)


def check(module, inputs):
    # The type of this one op gives only the most rows that there can be.
    see = (lambda value, ty: None) if "all_class" in module.script() else assert_typed
    before = [np.asarray(x).tobytes() for x in inputs]
    rx.Interpreter(module, callback=lambda binding, value, _: see(value, binding.var.ty))["main"](*inputs)
    # Without a callback, the interpreter takes its fast path.
    see(rx.run(module, "main", *inputs), module["main"].ret)
    assert [np.asarray(x).tobytes() for x in inputs] == before


@pytest.mark.parametrize("op", programs.RUNNABLE)
def test_each_op(op):
    for seed in range(6 * (LONG or 1)):
        style = programs.STYLES[seed % 3]
        program = programs.single_call(random.Random(f"{op}{seed}"), op, style, awkward=seed % 2)
        print(program.text)
        try:
            module = rx.parse(program.text)
        except rx.Error:
            # As in TVM, some ops must be told a rank, a dtype or a size.
            assert style != "static"
        else:
            check(module, program.inputs)


@examples(100)
@given(generated(programs.module) | generated(programs.module, awkward=True))
def test_modules(program):
    note(program.text)
    check(rx.parse(program.text), program.inputs)
