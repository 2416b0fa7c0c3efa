"""Small kernels as text, and their round trip."""

from textwrap import dedent, indent

import pytest

import relaxscript as rx
from relaxscript.testing.round_trip import proven_text


def kernel(body, params='A: T.Buffer((8,), "float32"), B: T.Buffer((2,), "float32")', flags=""):
    return f"@T.prim_func{flags}\ndef f({params}):\n" + indent(dedent(body).strip("\n"), "    ") + "\n"


def in_block(body):
    return kernel(
        'for i in range(1):\n    with T.sblock("b"):\n' + indent(body, " " * 8), flags="(s_tir=True)"
    )


def canonical(text):
    return proven_text(rx.parse(text))


def assert_same(a, b):
    rx.assert_structural_equal(rx.parse(a), rx.parse(b))
    assert canonical(a) and canonical(b)


def error(text):
    with pytest.raises(rx.Error) as caught:
        canonical(text)
    [found] = caught.value.diagnostics
    return found
