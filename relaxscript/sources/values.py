"""The values that a user gives to names in the Python around a script."""

import operator
from collections.abc import Mapping
from typing import Any

from relaxscript.diagnostics import fault
from relaxscript.parser.list_limits import require_bounded
from relaxscript.parser.python.unknowns import PLAIN


def checked_values(values: Mapping[str, Any] | None) -> dict[str, Any]:
    """A copy that holds only what a script's own constants could be."""
    for name, value in (values or {}).items():
        if not (isinstance(name, str) and all(part.isidentifier() for part in name.split("."))):
            raise fault("bad-argument", f"expected a name to give a value to, found {name!r}")
        require_bounded(value)
    return {name: _constant(name, value) for name, value in (values or {}).items()}


def _constant(name: str, value: Any) -> Any:
    if isinstance(value, PLAIN):
        return value
    if isinstance(value, tuple | list):
        parts = [_constant(name, part) for part in value]
        return parts if isinstance(value, list) else tuple(parts)
    if isinstance(value, dict):
        return {key: _constant(name, part) for key, part in value.items()}
    try:
        return operator.index(value)  # such as NumPy's integers
    except TypeError:
        message = f"expected numbers or strings as the value of `{name}`, found a {type(value).__name__}"
        raise fault("bad-argument", message) from None
