"""Structural equality: up to the names of variables, the order of functions and of attribute keys,
and the spelling of dimensions."""

from relaxscript.compare.difference import Difference, difference
from relaxscript.compare.equality import first_difference
from relaxscript.ir import Node

__all__ = ["Difference", "assert_structural_equal", "difference", "structural_equal"]


def structural_equal(a: Node, b: Node) -> bool:
    """Whether two modules, functions or other nodes are the same program."""
    return first_difference(a, b) is None


def assert_structural_equal(a: Node, b: Node) -> None:
    """Raise an AssertionError that shows the first difference, if there is one."""
    __tracebackhide__ = True
    if found := difference(a, b):
        raise AssertionError(str(found))
