"""Prints a module, or any other node, as canonical text."""

from collections.abc import Container, Sequence
from itertools import dropwhile
from typing import Any

from relaxscript.ir import (
    Constant,
    Expr,
    ExternFunc,
    Function,
    If,
    IndexMap,
    Layout,
    Module,
    Node,
    Opaque,
    PrimExpr,
    Type,
    VDevice,
    abridging,
)
from relaxscript.ir.arith import dims
from relaxscript.ir.sizes import sizes_of
from relaxscript.printer.constants import ConstantTable, stored_items
from relaxscript.printer.names import RESERVED
from relaxscript.printer.relax import RelaxWriter
from relaxscript.printer.writer import INDENT, Document

__all__ = ["abridged_script", "function_in_place", "script"]


def script(node: Node, *, types: bool = True) -> str:
    """The canonical text of a node.

    With `types=False`, a binding is annotated only if its type differs from the inferred one.
    """
    return abridging.whole(abridged_script(node, types=types))


def abridged_script(node: Node, *, types: bool = True) -> str:
    """Like `script`, with stand-ins for the tensors of a large metadata block."""
    if isinstance(node, Module):
        return _module(node, types, ConstantTable())
    if isinstance(node, Function) or type(node).__name__ == "PrimFunc":
        function: Any = node
        return _module(Module({function.name: function}, layout=Layout(None)), types, ConstantTable())
    document = Document(Layout(), (), types, ConstantTable())
    if isinstance(node, PrimExpr):
        from relaxscript.printer.tir_scalars import ScalarWriter

        return ScalarWriter(document).scalar(node, None)
    writer = RelaxWriter(document)
    if isinstance(node, Expr | Type | IndexMap | Opaque | VDevice) and not isinstance(node, If):
        try:
            return writer.node(node)
        except TypeError:
            pass
    return f"<{type(node).__name__}>"


def function_in_place(module: Module, name: str, indent: str, block: Sequence[Constant] = ()) -> str:
    """The text of one function, to replace it in a file whose metadata block holds the constants `block`.

    It starts at its decorator, and needs nothing else from the top of the file.
    """
    constants = ConstantTable(inline_all=True)
    constants.refer_to(block)
    document = _document(module, module.layout, False, constants)
    document.self_contained = True
    _function(document, indent, name, module.functions[name], module.layout)
    return "\n".join(dropwhile(lambda line: line.lstrip().startswith("#"), document.lines)).lstrip()


def _document(module: Module, layout: Layout, types: bool, constants: ConstantTable) -> Document:
    devices = [device for device in module.global_infos.get("vdevice", ()) if isinstance(device, VDevice)]
    document = Document(layout, devices, types, constants)
    document.reserved = [layout.class_name] if layout.class_name else module.functions
    document.functions = module.functions
    return document


def _module(module: Module, types: bool, constants: ConstantTable, undeclarable: Container[str] = ()) -> str:
    layout = module.layout
    # Outside a class, a function named `float` or `range` would shadow the builtin that the text calls.
    needs_class = module.attrs or module.global_infos or not RESERVED.isdisjoint(module.functions)
    if layout.class_name is None and (needs_class or not module.functions):
        layout = Layout("Module", layout.header, footer=layout.footer)
    document = _document(module, layout, types, constants)
    document.undeclarable, devices = undeclarable, list(document.devices)
    indent = INDENT if layout.class_name else ""
    for name, function in module.functions.items():
        if document.lines:
            document.lines += [""] if indent else ["", ""]
        _function(document, indent, name, function, layout)
    if len(document.devices) > len(devices):
        infos = {**module.global_infos, "vdevice": tuple(document.devices)}
        return _module(Module(module.functions, module.attrs, infos, layout), types, ConstantTable())
    if constants.saw_omitted and constants.stored and not constants.inline_all:
        # References to omitted constants would resolve to entries of the new block, so write none.
        return _module(module, types, ConstantTable(inline_all=True))
    if not undeclarable and not document.declared.isdisjoint(document.type_variables):
        return _module(module, types, ConstantTable(constants.inline_all), document.type_variables)
    body, document.lines = document.lines, []
    if layout.class_name:
        _class_header(document, module, layout, bool(body))
    code = "\n".join(document.lines + body)
    items = stored_items(module, code)
    sections = [
        layout.header,
        [constants.block(items)] if constants.stored or items else (),
        [f'{name} = TypeVar("{name}")' for name in document.type_variables],
        [code],
        layout.footer,
    ]
    text = "\n\n".join("\n".join(section) for section in sections if section) + "\n"
    return abridging.holding(text)


def _function(document: Document, indent: str, name: str, function: Any, layout: Layout) -> None:
    writer = RelaxWriter(document, indent)
    if isinstance(function, Function):
        with dims.assuming(sizes_of(function)):
            writer.global_function(function, name)
    elif isinstance(function, ExternFunc):
        writer.line(f"{name} = {writer.expr(function)}", layout.comments.get(f"={name}"))
    else:
        from relaxscript.printer.tir import write_kernel

        write_kernel(document, indent, name, function)


def _class_header(document: Document, module: Module, layout: Layout, has_functions: bool) -> None:
    writer = RelaxWriter(document)
    writer.line("@I.ir_module", layout.comments.get("decorator"))
    writer.line(f"class {layout.class_name}:", layout.comments.get("class"))
    writer.deeper()
    start = len(document.lines)
    if layout.class_docstring:
        writer.line(layout.class_docstring)
    for key, values in (("attrs", module.attrs), ("global_infos", module.global_infos)):
        if values:
            writer.line(f"I.module_{key}({writer.value(values)})", layout.comments.get(key))
    if has_functions and len(document.lines) > start:
        document.lines.append("")
    elif not has_functions and len(document.lines) == start:
        writer.line("pass")
