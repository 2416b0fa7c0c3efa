"""The text of constants: inline when they are small, and otherwise in the metadata block."""

import math
import re
from collections.abc import Sequence
from typing import Any

from relaxscript.ir import Constant, Module, abridging, const, dtypes
from relaxscript.ir.constants import INLINE_FLOAT4_ELEMENTS, to_lists
from relaxscript.ir.node import roles
from relaxscript.ir.relax import CONSTANTS_KEY
from relaxscript.ir.text import OpaqueItem
from relaxscript.ir.traversal import walk

_INLINE_ELEMENTS = 64
_OTHER_ITEM = re.compile(rf'metadata\[(?!"{re.escape(CONSTANTS_KEY)}")')


class ConstantTable:
    def __init__(self, inline_all: bool = False) -> None:
        self.inline_all = inline_all
        self.stored: list[Constant] = []
        self.saw_omitted = False
        # These are held until the whole text holds them.
        self.payloads: list[abridging.Payload] = []
        self._texts: dict[tuple[Any, bytes], str] = {}

    def text(self, constant: Constant) -> str:
        key = constant.ty, constant.data
        if key not in self._texts:
            text = self._inline(constant)
            if text is None:
                text = reference(len(self.stored))
                self.stored.append(constant)
            self._texts[key] = text
        return self._texts[key]

    def refer_to(self, block: Sequence[Constant]) -> None:
        """Print these as the items of a metadata block that exists already."""
        self._texts |= {(item.ty, item.data): reference(index) for index, item in enumerate(block)}

    def block(self, items: Sequence[OpaqueItem]) -> str:
        """The block's line, which is abridged if it is large."""
        from relaxscript.ir.metadata import encode

        is_large = 4 * sum(len(constant.data) for constant in self.stored) > 3 * abridging.LARGE_TEXT
        json = encode(self.stored, self._payload if is_large else lambda data: None, items)
        json = json.replace("\\", "\\\\")
        return f'metadata = tvm.ir.load_json("""{json}""")'

    def _payload(self, data: bytes) -> abridging.Payload | None:
        if len(data) < abridging.LARGE_RECORD:
            return None
        self.payloads.append(abridging.payload_of(data) or abridging.new_payload(data))
        return self.payloads[-1]

    def _inline(self, constant: Constant) -> str | None:
        """The `R.const(...)` text, or None if it is large or a literal would lose its shape or bits."""
        dtype = str(constant.ty.dtype)
        shape: Any = constant.ty.shape
        limit = INLINE_FLOAT4_ELEMENTS if dtype == "float4_e2m1fn" else _INLINE_ELEMENTS
        if 0 in shape[:-1] or not (self.inline_all or math.prod(n or 1 for n in shape) <= limit):
            return None
        if (
            dtype not in dtypes.COMMON
            and not dtypes.is_float(dtype)
            and dtype not in ("int2", "int4", "uint2", "uint4")
        ):
            return None
        values = to_lists(constant)
        if dtypes.is_float(dtype) and dtypes.info(dtype).bits > 4:  # Those of float4 are short already.
            values = _shortest(values, dtype)
        return (
            f'R.const({number_text(values)}, "{dtype}")'
            if const(values, dtype).data == constant.data
            else None
        )


def stored_items(module: Module, text: str) -> list[OpaqueItem]:
    """The opaque items that the module's text refers to, and that its block must therefore have."""
    if not _OTHER_ITEM.search(text):
        return []
    found, values = [], [getattr(node, name) for node in walk(module) for name, _ in roles(type(node))]
    while values:
        value = values.pop()
        if isinstance(value, tuple | list | dict):
            values += value.values() if isinstance(value, dict) else value
        elif isinstance(value, OpaqueItem) and value.stored:
            found.append(value)
    return found


def reference(index: int) -> str:
    return f'metadata["{CONSTANTS_KEY}"][{index}]'


def number_text(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(number_text, value))}]"
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{"-" if math.isnan(value) and math.copysign(1, value) < 0 else ""}{value}")'
    return repr(value)


def _shortest(value: Any, dtype: str) -> Any:
    """The double with the fewest digits that rounds to this element of the dtype."""
    if isinstance(value, list):
        return [_shortest(item, dtype) for item in value]
    if math.isnan(value):
        return math.copysign(math.nan, value)  # A literal cannot carry a NaN's payload.
    if dtype == "float64" or not math.isfinite(value):
        return value
    exact = const(value, dtype).data
    candidates = (float(f"{value:.{digits}g}") for digits in range(1, 10))
    return next((short for short in candidates if const(short, dtype).data == exact), value)
