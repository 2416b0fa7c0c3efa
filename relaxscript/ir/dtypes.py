"""Element types. A dtype is its name, such as "float32" or "int8x4"; None means unknown."""

import re
from functools import lru_cache
from typing import Any, NamedTuple

from relaxscript.diagnostics import fault, suggest

SMALL_FLOATS = (
    *("float8_e3m4", "float8_e4m3", "float8_e4m3b11fnuz", "float8_e4m3fn", "float8_e4m3fnuz"),
    *("float8_e5m2", "float8_e5m2fnuz", "float8_e8m0fnu", "float6_e2m3fn", "float6_e3m2fn", "float4_e2m1fn"),
)
COMMON = (
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "bfloat16", "float32", "float64"),
)
_SCALARS = {*COMMON, *SMALL_FLOATS, "float8", "handle"} | {
    f"{u}int{n}" for u in ("", "u") for n in range(1, 65)
}


class DType(NamedTuple):
    kind: str  # bool, int, uint, float or handle
    bits: int
    lanes: int  # negative for a scalable vector
    element: str  # the name without its lanes


@lru_cache(maxsize=1024)
def lookup(name: str) -> DType | None:
    vector = re.fullmatch(r"(.+?)x(vscalex)?([1-9][0-9]{0,4})", name)
    element, lanes = (vector[1], int(vector[3]) * (-1 if vector[2] else 1)) if vector else (name, 1)
    parts = re.match(r"bool|handle|b?(float|u?int)(\d+)", element)
    if element not in _SCALARS or not parts:
        return None
    return DType(parts[1] or element, int(parts[2] or (8 if element == "bool" else 64)), lanes, element)


def info(name: str) -> DType:
    found = lookup(name)
    if found is None:
        raise fault("unknown-dtype", f"unknown dtype {name!r}", help=suggest(name, COMMON + SMALL_FLOATS))
    return found


def canonical(name: Any) -> str | None:
    """The checked name of a dtype as a user may write it, or of NumPy's dtype."""
    if not (name is None or isinstance(name, str)):
        import numpy as np

        name = np.dtype(name).name
    if name is None or name in ("void", ""):
        return None
    name = {"int": "int32", "uint": "uint32", "float": "float32"}.get(name, name)
    info(name)
    return str(name)


def is_float(name: str | None) -> bool:
    return name is not None and info(name).kind == "float"


def is_narrow_float(name: str | None) -> bool:
    """Whether this is a float of fewer than 32 bits."""
    found = lookup(name) if name else None
    return found is not None and found.kind == "float" and found.bits < 32


def is_integer(name: str | None) -> bool:
    """Signed or unsigned, but not bool."""
    return name is not None and info(name).kind in ("int", "uint")


def with_lanes(name: str, lanes: int) -> str:
    element = info(name).element
    return element if lanes == 1 else f"{element}x{'vscalex' if lanes < 0 else ''}{abs(lanes)}"


def integer_range(name: str) -> range:
    kind, bits, _, _ = info(name)
    if kind == "bool" or bits == 1:
        return range(2)
    return range(-(2 ** (bits - 1)), 2 ** (bits - 1)) if kind == "int" else range(2**bits)
