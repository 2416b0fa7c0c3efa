"""The simplifier and the bounds analysis, against a plain evaluator, for every integer dtype."""

import operator
import random

import pytest
from support.properties import LONG

import relaxscript as rx
from relaxscript.ir import IntImm, SymVar, arith, dtypes, scalar
from relaxscript.ir.arith import Assumptions

DTYPES = [f"{sign}int{bits}" for sign in ("", "u") for bits in (1, 4, 8, 16, 32, 64)]
EXACT = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "//": operator.floordiv, "%": operator.mod,
    "/": lambda a, b: abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1),
    "truncmod": lambda a, b: abs(a) % abs(b) * (-1 if a < 0 else 1),
    "min": min, "max": max, "bitwise_and": operator.and_, "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor, "shift_left": operator.lshift, "shift_right": operator.rshift,
}  # fmt: skip
TESTS = {"<": operator.lt, ">=": operator.ge, "==": operator.eq, "!=": operator.ne}
OPERATORS = [*EXACT, *["+", "-", "*", "//", "%"] * 3, "min", "max", "Cast", "Cast", "Cast", "Select"]


class Undefined(Exception):
    pass


def run(expr, values, no_overflow=False):
    if isinstance(expr, IntImm | SymVar):
        return expr.value if isinstance(expr, IntImm) else values[expr]
    args = [run(arg, values, no_overflow) for arg in expr.args]
    held = dtypes.integer_range(expr.dtype)
    if expr.op == "Select":
        return args[1] if args[0] else args[2]
    if expr.op in TESTS:
        return int(TESTS[expr.op](*args))
    if expr.op in scalar.DIVISIONS and args[1] == 0:
        raise Undefined
    if expr.op.startswith("shift") and not 0 <= args[1] < dtypes.info(expr.dtype).bits:
        raise Undefined
    exact = args[0] if expr.op == "Cast" else EXACT[expr.op](*args)
    assumed = no_overflow and expr.dtype in ("int32", "int64") and expr.op not in ("Cast", "shift_left")
    if assumed and exact not in held:
        raise Undefined
    return (exact - held.start) % (held.stop - held.start) + held.start


class Generator:
    def __init__(self, seed, dtype, extremes):
        self.random = random.Random(f"{seed} {dtype}")
        self.extremes = extremes
        self.dtypes = [dtype, *self.random.sample(DTYPES, 2)]
        self.variables = {each: [SymVar(f"{name}_{each}", each) for name in "xy"] for each in self.dtypes}
        self.ranges = {
            var: tuple(sorted((self.number(each), self.number(each))))
            for each, variables in self.variables.items()
            for var in variables
            if self.random.random() < 0.6
        }

    def number(self, dtype, within=None):
        held = dtypes.integer_range(dtype)
        low, high = within or (held.start, held.stop - 1)
        near = [0, 0, 0, 4, 8, *([low, high, high // 2] if self.extremes else [])]
        return min(max(self.random.choice(near) + self.random.randint(-4, 4), low), high)

    def expr(self, dtype, depth):
        choose = self.random.choice
        if depth <= 0:
            return choose([*self.variables[dtype], IntImm(self.number(dtype), dtype)])
        op = choose(OPERATORS)
        if op == "Cast":
            return scalar.make(op, (self.expr(choose(self.dtypes), depth - 1),), dtype)
        args = self.expr(dtype, depth - 1), self.expr(dtype, choose([0, 0, depth - 1]))
        if op == "Select":
            test = scalar.make(choose(list(TESTS)), (self.expr(dtype, depth - 1), args[1]), "bool")
            args = test, *args
        elif op in ("*", "//", "%") and self.random.random() < 0.6:
            args = args[0], IntImm(self.number(dtype), dtype)
        return scalar.make(op, args, dtype)

    def values(self):
        return {
            var: self.number(var.dtype, self.ranges.get(var))
            for variables in self.variables.values()
            for var in variables
        }


def check(seed, dtype, no_overflow):
    """The number of points at which the answers about one random expression were checked."""
    # The normal form may add in another order, which is only the same far from overflow.
    make = Generator(seed, dtype, extremes=not no_overflow)
    assumed = Assumptions(make.ranges, no_overflow)
    expr, other = make.expr(dtype, 1 + seed % 4), make.expr(dtype, seed % 2)
    points = []
    for values in (make.values() for _ in range(12)):
        try:
            points.append((values, run(expr, values, no_overflow), run(other, values, no_overflow)))
        except Undefined:
            continue
    if not points:
        return 0
    simple, (low, high) = arith.simplify(expr, assumed), arith.bounds(expr, assumed)
    gap, non_negative = arith.difference(expr, other, assumed), arith.non_negative(expr, assumed)
    assert simple.dtype == dtype
    for values, value, other_value in points:
        context = seed, expr, simple, make.ranges, values
        assert run(simple, values) == value, context
        assert arith.evaluate(expr, values, assumed) == value, context
        assert low <= value <= high, context
        assert value >= 0 or not non_negative, context
        assert gap in (None, value - other_value), context
    return len(points)


@pytest.mark.parametrize("no_overflow", [False, True])
@pytest.mark.parametrize("dtype", DTYPES)
def test_simplifying_keeps_values_and_bounds_contain_them(dtype, no_overflow):
    assert sum(check(seed, dtype, no_overflow) for seed in range(120 * (LONG or 1))) > 300


i, j, u, n = SymVar("i", "int32"), SymVar("j", "int32"), SymVar("u", "uint32"), SymVar("n")
byte = SymVar("byte", "uint8")
TILE = Assumptions({i: (0, 15), j: (0, 99)})
INDEX = Assumptions(no_overflow=True)


@pytest.mark.parametrize(
    ("expr", "assumed", "text", "bounds"),
    [
        ((j * 16 + i) // 16, TILE, "j", (0, 99)),
        ((j * 16 + i) % 16, TILE, "i", (0, 15)),
        (scalar.apply("/", j * 16 + i, 32), TILE, "j // 2", (0, 49)),
        (scalar.apply("/", i * 2 + 1, 2), INDEX, "T.Div(i * 2 + 1, 2)", None),
        (scalar.apply("<", i, 16), TILE, "T.bool(True)", (1, 1)),
        (i - i // 4 * 4, INDEX, "i - i // 4 * 4", (0, 3)),
        (i * 4 // 4, INDEX, "i", None),
        (i * 4 // 4, Assumptions(), "i * 4 // 4", (-(2**29), 2**29 - 1)),
        (u * 4 // 4, INDEX, "u * T.uint32(4) // T.uint32(4)", (0, 2**30 - 1)),
        (u + 5 - u, INDEX, "T.uint32(5)", (5, 5)),
        (scalar.cast(scalar.cast(byte, "int64"), "uint8"), INDEX, "byte", (0, 255)),
        (scalar.cast(scalar.cast(i, "int8"), "int32"), TILE, "i", (0, 15)),
        (scalar.make("bitwise_and", (i, IntImm(7, "int32")), "int32") // 8, INDEX, "0", (0, 0)),
    ],
    ids=str,
)
def test_what_is_simplified(expr, assumed, text, bounds):
    assert repr(arith.simplify(expr, assumed)).replace("T.int32(0)", "0") == text
    assert bounds in (None, arith.bounds(expr, assumed))


def test_what_may_wrap_around_has_no_constant_difference():
    assert arith.difference(u + 1, u, INDEX) is None
    assert arith.difference(i + 1, i) is None
    assert arith.difference(i + 1, i, TILE) == arith.difference(i + 1, i, INDEX) == 1
    assert arith.difference(scalar.cast(scalar.cast(n, "int32"), "int64"), n, INDEX) is None
    assert arith.difference(scalar.cast(i + 1, "int64"), i, INDEX) == 1


def test_an_overflow_that_was_ruled_out_is_an_error():
    assert arith.evaluate(i + 1, {i: 2**31 - 1}) == -(2**31)
    with pytest.raises(rx.Error, match="2147483648 does not fit in int32"):
        arith.evaluate(i + 1, {i: 2**31 - 1}, INDEX)


def test_the_branch_that_is_not_taken_is_not_evaluated():
    assert arith.evaluate(scalar.select(scalar.apply("==", i, 0), 0, 8 // i), {i: 0}) == 0
