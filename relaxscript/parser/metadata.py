"""What `metadata[key][index]` stands for, in Relax and in kernels."""

from typing import Any

from relaxscript.diagnostics import fault
from relaxscript.ir import Constant, OmittedConstant
from relaxscript.ir.relax import CONSTANTS_KEY
from relaxscript.ir.text import OpaqueItem, describe
from relaxscript.parser.compat import spellings
from relaxscript.parser.evaluator import Evaluator
from relaxscript.parser.syntax import tree as s


class Metadata:
    """The `metadata` block, or its list `key`. Without entries, the dump was printed without the block."""

    def __init__(self, entries: dict[str, list[Any]] | None = None, key: str | None = None) -> None:
        self.entries = entries
        self.key = key

    def __repr__(self) -> str:
        return "the metadata block"

    @classmethod
    def from_json(cls, text: str) -> "Metadata":
        from relaxscript.ir.metadata import decode

        return cls({spellings.METADATA_KEYS.get(key, key): listed for key, listed in decode(text).items()})

    def item(self, index: Any, reader: Evaluator, node: s.Subscript) -> Any:
        key = self.key
        if key is None and isinstance(index, str):
            return Metadata(self.entries, spellings.METADATA_KEYS.get(index, index))
        if key is None or type(index) is not int or index < 0:
            raise fault("bad-metadata", f"the metadata has no item {describe(index)}")
        # An omitted item of another kind can stand beside the constants of a block that we print.
        if key != CONSTANTS_KEY and key not in (self.entries or ()):
            return OpaqueItem.at(key, index, None)
        if self.entries is None:
            return OmittedConstant(index, reader.span(node))
        listed = self.entries.get(key, [])
        if index >= len(listed):
            message = f"the metadata has {len(listed)} entries of this kind, so no item {index}"
            raise fault("bad-metadata", message)
        if isinstance(entry := listed[index], Constant | str):
            return entry
        if key == CONSTANTS_KEY:
            raise fault("bad-metadata", f"constant {index} of the metadata is not a tensor")
        return OpaqueItem.at(key, index, entry)
