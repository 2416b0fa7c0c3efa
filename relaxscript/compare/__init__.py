"""Structural equality: up to the names of variables, the order of functions and of attribute keys,
and the spelling of dimensions."""

from relaxscript.compare.difference import Difference, difference
from relaxscript.compare.equality import first_difference
from relaxscript.ir import Node

__all__ = ["Difference", "difference", "structural_equal"]


def structural_equal(a: Node, b: Node) -> bool:
    """Whether two modules, functions or other nodes are the same program."""
    return first_difference(a, b) is None
