"""The values of a function's or a module's attributes, as they are stored."""

from collections.abc import Mapping
from dataclasses import field
from typing import Any

from relaxscript.diagnostics import fault
from relaxscript.ir.node import Node, Trivia, node
from relaxscript.ir.relax import Opaque
from relaxscript.ir.scalar import IntImm
from relaxscript.ir.targets import as_mapping, chosen_options, without_flags
from relaxscript.ir.text import OpaqueItem, describe


def attribute_value(value: Any) -> Any:
    if isinstance(value, IntImm):
        return bool(value.value) if value.dtype == "bool" else value.value
    if isinstance(value, tuple | list):
        return tuple(map(attribute_value, value))
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {key: attribute_value(item) for key, item in value.items()}
    if value is None or type(value) in (bool, int, float, str, OpaqueItem) or isinstance(value, Node):
        return value
    raise fault("bad-argument", f"expected a number, a string, a list or a dict, found {describe(value)}")


@node
class Target(Opaque):
    """`T.target(...)`. It is printed as it was given, and compared by the options that are not defaults."""

    args: Trivia[tuple[Any, ...]] = ()
    options: Mapping[str, Any] = field(default_factory=dict)


def target_value(target: Any, host: Any = None) -> Target:
    given = [_target_argument(part) for part in ((target,) if host is None else (target, host))]
    options = chosen_options(given[0]) | ({"host": chosen_options(given[1])} if host is not None else {})
    return Target("T.target", tuple(given), options)


def _target_argument(value: Any) -> str | Mapping[str, Any]:
    if isinstance(value, Target):
        target, *host = value.args
        return as_mapping(target) | {"host": host[0]} if host else target
    if not isinstance(value, str | dict):
        raise fault("bad-argument", f"expected a target's name or a dict, found {describe(value)}")
    return without_flags(attribute_value(value))


def attributes(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise fault("bad-argument", f"expected a dict of attributes, found {describe(value)}")
    return dict(attribute_value(value))
