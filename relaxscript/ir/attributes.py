"""The values of a function's or a module's attributes, as they are stored."""

from typing import Any

from relaxscript.diagnostics import fault
from relaxscript.ir.node import Node
from relaxscript.ir.scalar import IntImm
from relaxscript.ir.text import OmittedText, describe


def attribute_value(value: Any) -> Any:
    if isinstance(value, IntImm):
        return bool(value.value) if value.dtype == "bool" else value.value
    if isinstance(value, tuple | list):
        return tuple(map(attribute_value, value))
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {key: attribute_value(item) for key, item in value.items()}
    if value is None or type(value) in (bool, int, float, str, OmittedText) or isinstance(value, Node):
        return value
    raise fault("bad-argument", f"expected a number, a string, a list or a dict, found {describe(value)}")


def attributes(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise fault("bad-argument", f"expected a dict of attributes, found {describe(value)}")
    return dict(attribute_value(value))
