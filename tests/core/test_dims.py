import itertools
import operator

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.properties import examples

import relaxscript as rx
from relaxscript.ir import SymVar
from relaxscript.ir.arith import dims

n, m = SymVar("n"), SymVar("m")


@pytest.mark.parametrize(
    ("a", "b", "gap"),
    [
        (n + n, n * 2, 0),
        ((n + 1) * (n - 1), n * n - 1, 0),
        ((n * 4 + 6) // 2, n * 2 + 3, 0),
        (n * m * 6 // (m * 2), n * 3, 0),
        (n // 2 // 3, n // 6, 0),
        ((n * 4 + m) % 2, m % 2, 0),
        (dims.minimum(n, m), dims.minimum(m, n), 0),
        (dims.maximum(n, n + 1), n + 1, 0),
        (n + 1, n, 1),
        (2, 3, -1),
        (n, m, None),
        (n * 2, n, None),
        (n // 2 * 2, n, None),
    ],
)
def test_a_difference_is_a_constant_or_unknown(a, b, gap):
    assert dims.difference(a, b) == gap
    assert dims.difference(b, a) == (gap and -gap)


def combine(parts):
    functions = [operator.add, operator.sub, operator.mul, dims.minimum, dims.maximum]
    return st.builds(lambda f, a, b: f(a, b), st.sampled_from(functions), parts, parts) | st.builds(
        lambda f, a, b: f(a, b),
        st.sampled_from([operator.floordiv, operator.mod]),
        parts,
        st.sampled_from([2, 3, 4, 6, -2, m]),
    )


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.recursive(st.sampled_from([n, m]) | st.integers(-5, 9), combine, max_leaves=8), st.integers(-9, 40))
def test_simplifying_keeps_the_value(dim, value):
    values = {n: value, m: 7}
    assert dims.evaluate(dims.simplify(dim), values) == dims.evaluate(dim, values)
    assert dims.equal(dim, dims.simplify(dim))


@pytest.mark.parametrize("step", ["s = I.meta_var(s * s)", "x = R.flatten(R.outer(x, x))"])
def test_forty_squarings_are_refused(step):
    text = '@R.function\ndef f(a: R.Tensor(("n",)), b: R.Tensor(("m",))):\n'
    text += " s = I.meta_var(n + m)\n x = R.concat((a, b))\n" + f" {step}\n" * 40 + " return x"
    with pytest.raises(rx.Error) as caught:
        rx.parse(text.replace(",))", ',), "float32")', 2))
    (found,) = caught.value.diagnostics
    assert found.code == "limit"
    assert found.span.source.lines[found.line - 1] == f" {step}"


size, other_size = SymVar("size"), SymVar("other_size")
SIZES = {size: dims.SIZE, other_size: dims.SIZE}


@pytest.mark.parametrize(
    ("a", "b", "gap"),
    [
        (dims.maximum(size, 0), size, 0),
        (dims.maximum(n, 0), n, None),
        (dims.minimum(dims.minimum(n, m), m), dims.minimum(n, m), 0),
        (dims.minimum(size, 2**63 - 1), size, 0),
        (dims.minimum(size, 1) // 2, 0, 0),
        (dims.maximum(size - 3, 0), size - dims.minimum(size, 3), 0),
        (dims.minimum(n + 1, m), dims.minimum(m - 1, n) + 1, 0),
        (dims.minimum(n, m) + dims.maximum(n, m), n + m, 0),
        (dims.minimum(size, 40), size, None),
        ((n - n % -4) // 4, (n + 3) // 4, 0),
        (n // 2 + (n + 1) // 2, n + 1, -1),
        (n * m * 5 // (n * (m // 2)), m * 5 // (m // 2), 0),
    ],
)
def test_ranges_and_cases(a, b, gap):
    with dims.assuming(SIZES):
        assert dims.difference(a, b) == gap
        assert dims.difference(b, a) == (gap and -gap)


LEAVES = st.sampled_from([n, size, other_size]) | st.integers(-3, 5)


@examples(200)
@given(*[st.recursive(LEAVES, combine, max_leaves=5)] * 2)
def test_what_is_proved_holds(a, b):
    with dims.assuming(SIZES):
        gap, simple, non_negative = dims.difference(a, b), dims.simplify(a), dims.non_negative(a)
    for numbers in itertools.product((-7, 0, 30), (0, 1, 2, 5, 31), (0, 3), (-3, 2)):
        values = dict(zip((n, size, other_size, m), numbers, strict=True))
        value = dims.evaluate(a, values)
        assert dims.evaluate(simple, values) == value
        assert gap in (None, value - dims.evaluate(b, values))
        assert value >= 0 or not non_negative
