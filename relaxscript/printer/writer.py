"""What the printers of Relax and of TIR share: lines with comments, signatures, and plain values."""

from collections.abc import Container, Mapping, Sequence
from typing import Any

from relaxscript.ir import Comments, Constant, Layout, Node, OmittedConstant, Opaque, PrimExpr, Type, VDevice
from relaxscript.ir.text import parenthesise, quote
from relaxscript.printer.constants import ConstantTable, number_text, reference
from relaxscript.printer.names import Namer

WIDTH = 100
INDENT = "    "


class Document:
    """The lines of one script, and the state that the writers of its functions share."""

    def __init__(
        self, layout: Layout, devices: Sequence[VDevice], types: bool, constants: ConstantTable
    ) -> None:
        self.class_name = layout.class_name
        self.devices = list(devices)
        self.types = types
        self.constants = constants
        self.lines: list[str] = []
        self.type_variables: dict[str, None] = {}
        # The names that bodies declare, as in `n = T.int64()`. TVM refuses that if `n` is also a TypeVar.
        self.declared: set[str] = set()
        self.undeclarable: Container[str] = ()
        # Names that no variable may hide.
        self.reserved: Container[str] = ()
        self.functions: Mapping[str, Any] = {}
        # Whether each function declares its own dimensions, and so needs no `TypeVar` above it.
        self.self_contained = False


class Writer(Namer):
    def __init__(self, document: Document, indent: str) -> None:
        super().__init__(document.reserved)
        self.document = document
        self.lines = document.lines
        self.indent = indent

    def line(self, text: str, comments: Comments | None = None) -> None:
        if comments:
            self.lines += [self.indent + comment for comment in comments.above]
            if comments.beside:
                text = f"{text}  {comments.beside}"
        self.lines.append(self.indent + text)

    def deeper(self) -> None:
        self.indent += INDENT

    def shallower(self) -> None:
        self.indent = self.indent[: -len(INDENT)]

    def definition(
        self,
        decorator: str,
        name: str,
        params: Sequence[str],
        returns: str | None,
        comments: Mapping[str | int, Comments],
    ) -> None:
        """The decorator and the `def`, with one parameter per line if the line is long. Indents the body."""
        self.line(decorator, comments.get("decorator"))
        tail = f") -> {returns}:" if returns else "):"
        whole = f"def {name}({', '.join(params)}{tail}"
        if not params or (
            len(self.indent + whole) <= WIDTH and not any(type(key) is int for key in comments)
        ):
            self.line(whole, comments.get("def"))
        else:
            above, beside = comments.get("def", Comments())
            self.line(f"def {name}(", Comments(above))
            self.deeper()
            for index, param in enumerate(params):
                self.line(f"{param},", comments.get(index))
            self.shallower()
            self.line(tail, Comments((), beside))
        self.deeper()

    def vdevice(self, device: VDevice) -> str:
        """`kind:index:scope`, where the index counts the module's devices of that kind."""
        same_kind = [other for other in self.document.devices if other.kind == device.kind]
        fields = [(other.target, other.vdevice_id, other.memory_scope) for other in (*same_kind, device)]
        index = same_kind.index(device) if device in same_kind else fields.index(fields[-1])
        if index == len(same_kind):
            self.document.devices.append(device)
        return f"{device.kind}:{index}:{device.memory_scope}"

    def value(self, value: Any) -> str:
        """An attribute's value. A sequence is written as a list, or as a tuple if it holds types."""
        if isinstance(value, str):
            return quote(value)
        if isinstance(value, list):
            return f"[{', '.join(map(self.value, value))}]"
        if isinstance(value, tuple):
            items = map(self.value, value)
            return parenthesise(items) if value and isinstance(value[0], Type) else f"[{', '.join(items)}]"
        if isinstance(value, Node):
            return self.node(value)
        if isinstance(value, Mapping):
            return f"{{{', '.join(f'{quote(key)}: {self.value(value[key])}' for key in sorted(value))}}}"
        return number_text(value)

    def node(self, node: Node) -> str:
        if isinstance(node, PrimExpr):
            return self.scalar(node, None)
        if isinstance(node, Type):
            text = self.inner_type(node)
            return text if text.endswith(")") else f"{text}()"  # Not every op of TVM's takes a bare `R.Any`.
        if isinstance(node, Constant):
            return self.document.constants.text(node)
        if isinstance(node, OmittedConstant):
            self.document.constants.saw_omitted = True
            return reference(node.index)
        if isinstance(node, Opaque):
            return f"{node.callee}({', '.join(map(self.value, node.args))})"
        if isinstance(node, VDevice):
            return f"I.vdevice({self.value(node.target)}, {node.vdevice_id}, {quote(node.memory_scope)})"
        raise TypeError(f"a {type(node).__name__} has no text of its own")
