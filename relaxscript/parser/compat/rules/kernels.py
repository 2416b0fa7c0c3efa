"""The rules for kernels and their macros."""

from __future__ import annotations

import re
from typing import Any

from relaxscript.parser.compat import spellings
from relaxscript.parser.compat.rules import bindings
from relaxscript.parser.compat.rules.survey import (
    INEXPRESSIBLE,
    Survey,
    argument,
    keyword,
    positional,
    string,
    walk,
)
from relaxscript.parser.syntax import tree as s
from relaxscript.parser.syntax.tree import Token

_NO_LONGER_SCOPES = ("T.allocate", "T.allocate_const", "T.Bind", "T.decl_buffer", "T.alloc_buffer")
_TAKE_VECTORS = (
    "T.Shuffle",
    "T.call_extern",
    "T.call_pure_extern",
    "T.call_llvm_intrin",
    "T.call_llvm_pure_intrin",
)
_TYPED_LITERAL = re.compile(r"\w+\.(?:bool|u?int\d+|float\d+)\((True|False|[\d.e+-]+)\)")
_NAME = re.compile(r"(?<![\w.])[^\W\d]\w*")


def check(surveys: list[Survey]) -> None:
    for survey, era in _eras(surveys).items():
        if era.binds_names:
            _old_meanings(survey, era)
        bindings.check_annotated(survey, era.binds_names)
        _allocations(survey)
        _calls(survey)
        _vector_slices(survey)
        _quoted_dimensions(survey)


def _eras(surveys: list[Survey]) -> dict[Survey, spellings.KernelEra]:
    """The era of each kernel, by the builtins that it and its macros use.

    A macro takes the era of its file.
    """
    macros = [survey for survey in surveys if survey.builtin(survey.decorator) != "T.prim_func"]
    by_name: dict[str, list[Survey]] = {}
    for macro in macros:
        by_name.setdefault(macro.definition.name.text, []).append(macro)
    eras = {}
    for kernel in surveys:
        if kernel.builtin(kernel.decorator) == "T.prim_func":
            option = keyword(kernel.decorator, "s_tir")
            eras[kernel] = spellings.kernel_era(option is not None, _landmarks(kernel, by_name))
    old = [era for era in eras.values() if era.binds_names]
    in_blocks = not any(each.calls("T.sblock_alloc_buffer") for each in surveys)
    for macro in macros:
        is_old = old or any(macro.written(token) == "T.block" for token in macro.names)
        is_old = is_old or not spellings.OLD_IMPORTS.isdisjoint(macro.around.imports.values())
        eras[macro] = (
            spellings.KernelEra(False, True, in_blocks, False) if is_old else spellings.KernelEra(True)
        )
    return eras


def _landmarks(kernel: Survey, macros: dict[str, list[Survey]]) -> set[str]:
    found, reached, followed = set[str](), [kernel], set[str]()
    for survey in reached:
        found.update(map(survey.builtin, survey.names))
        found.update(string(node) or "" for call in survey.calls("T.func_attr") for node in walk(call))
        called = {token.text for token in survey.names} - followed
        reached += [macro for name in called for macro in macros.get(name, ())]
        followed |= called
    return found


def _old_meanings(survey: Survey, era: spellings.KernelEra) -> None:
    """Edit the forms that are still valid, but meant something else in the kernel's era."""
    if era.s_tir:
        message = "a kernel with blocks now needs `s_tir=True`"
        survey.report(survey.decorator, message, survey.add_option("s_tir=True"))
    if era.allocates_in_blocks:
        for call in survey.calls("T.alloc_buffer"):
            survey.respell(call.callee, survey.text(call.callee).replace("alloc_", "sblock_alloc_"))
    holders = survey.calls("T.func_attr", "T.sblock_attr")
    holders += [item for item in survey.all(s.Keyword) if item.name.text == "annotations"]
    for node in walk(holders):
        value = node.parts[-1] if type(node) is s.Slice else None
        for item in value.items if type(value) is s.Display else [value]:
            if type(item) is s.Call and (literal := _TYPED_LITERAL.fullmatch(survey.text(item))):
                survey.respell(item, literal[1])
    bindings.check_plain(survey)


def _allocations(survey: Survey) -> None:
    for node in survey.all(s.With):
        for item in node.items:
            if survey.builtin(item.value) in _NO_LONGER_SCOPES and type(item.value) is s.Call:
                survey.report(item.value.callee, "this is now a plain statement, which `with` cannot open")
    for call in survey.calls("T.allocate_const", "T.realize"):
        survey.report(call.callee, f"`{survey.text(call.callee)}` is gone: allocate with `T.alloc_buffer`")
    allocated: dict[str, list[s.Call]] = {}
    for node in survey.all(s.Assign):
        if type(call := node.value) is s.Call:
            if survey.builtin(call) == "T.Buffer" and argument(call, 2, "data") is not None:
                survey.respell(call.callee, "T.decl_buffer")
            elif survey.written(call) == "T.buffer_decl":
                survey.respell(call.callee, "T.Buffer")
            elif survey.builtin(call) == "T.allocate":
                allocated.setdefault(survey.text(node.target), []).append(call)
    for name, calls in allocated.items():
        _allocate(survey, name, calls)


def _allocate(survey: Survey, name: str, calls: list[s.Call]) -> None:
    """`T.allocate` gave a pointer. Its successor gives a buffer, so each use takes `.data`."""
    message = "`T.allocate` is now `T.alloc_buffer`, and the pointer is that buffer's `.data`"
    targets = survey.bindings.get(name, [])
    if len(targets) != len(calls):
        return survey.report(calls[0].callee, message)
    edits = [survey.insert(t.end, ".data") for t in survey.names if t.text == name and t not in targets]
    for call in calls:
        given = positional(call)
        edits.append(survey.replace(call.callee, "T.alloc_buffer"))
        edits += [survey.insert(item.start, "scope=") for item in given[2:3]]
        edits += [survey.insert(item.start, "annotations=") for item in given[4:5]]
        if condition := keyword(call, "condition") or next(iter(given[3:4]), None):
            edits.append(survey.remove(call, condition))
        if extents := keyword(call, "extents"):
            edits.append(survey.replace(extents.name, "shape"))
    return survey.report(calls[0].callee, message, *edits)


def _calls(survey: Survey) -> None:
    from relaxscript.builder.tir.intrinsics import UNEXPORTED

    for node in survey.all(s.Simple):
        call = node.value
        if type(call) is s.Call and survey.builtin(call) == "T.evaluate" and call.items:
            call = call.items[0]
        if type(call) is s.Call and survey.builtin(call) == "T.ret" and call.items and not node.keyword:
            value = survey.rewritten(call.items[0].start, call.items[0].end)
            new = f"return ({value})" if "\n" in value else f"return {value}"
            survey.report(call.callee, "`T.ret` is now `return`", survey.replace(node.value, new))
    for call in survey.calls("T.Call"):
        if len(given := positional(call)) == 3:
            edits = (
                survey.edit(given[0].start, given[1].start, ""),
                survey.insert(given[2].end, f", ret_ty={survey.text(given[0])}"),
            )
            survey.report(call, "`T.Call` now takes its dtype as `ret_ty=`", *edits)
    for call in survey.calls(*(f"T.{name}" for name in UNEXPORTED)):
        survey.report(call.callee, f"only `T.call_intrin` can call `{survey.text(call.callee)}`")
    for call in survey.all(s.Call):
        if item := keyword(call, "predicate"):
            if survey.text(call.callee).endswith((".vload", ".vstore", ".BufferLoad", ".buffer_store")):
                survey.report(item, "a predicate now needs `T.masked_load` or `T.masked_store`")
        elif (item := keyword(call, "buffer_type")) and string(item.value) == "auto":
            survey.report(item, "TVM 0.27 has no way to say a buffer that broadcasts", code=INEXPRESSIBLE)


def _vector_slices(survey: Survey) -> None:
    """Where a value is needed, `A[i:i + 4]` was a vector. Today it is always a region."""
    if not any(type(part) is s.Slice for node in survey.all(s.Subscript) for part in _indices(node)):
        return
    for node in {id(node): node for node in walk(_values(survey))}.values():
        for part in _indices(node) if type(node) is s.Subscript else ():
            if type(part) is s.Slice and all(part.parts[:2]):
                if ramp := _ramp(survey, *part.parts):
                    survey.respell(part, ramp)
                else:
                    survey.report(part, "a vector of indices is now `T.Ramp(base, stride, lanes)`")


def _values(survey: Survey) -> list[Any]:
    """The stores, what they use by name, and the calls that take no region."""
    assigned = [node for kind in (s.Assign, s.AugmentedAssign) for node in survey.all(kind)]
    found = [node for node in assigned if type(node.target) is s.Subscript] + survey.calls(*_TAKE_VECTORS)
    # A name that is indexed is a buffer, such as one that matches a region.
    buffers = {survey.text(node.base) for node in survey.all(s.Subscript)}
    used = {node.text for node in walk(found) if type(node) is Token} - buffers
    for node in reversed(assigned):
        if survey.text(node.target) in used and survey.builtin(node.value) != "T.match_buffer":
            found.append(node.value)
            used |= {each.text for each in walk(node.value) if type(each) is Token} - buffers
    return found


def _indices(node: s.Subscript) -> list[Any]:
    return node.subscript.items if type(node.subscript) is s.Display else [node.subscript]


def _ramp(survey: Survey, start: Any, stop: Any, step: Any = None) -> str | None:
    (base, first), (other, last) = _base_and_offset(survey, start), _base_and_offset(survey, stop)
    stride = _base_and_offset(survey, step) if step else ("", 1)
    if base != other or stride[0] or not 0 < stride[1] < last - first:
        return None
    return f"T.Ramp({survey.text(start)}, {stride[1]}, {len(range(first, last, stride[1]))})"


def _base_and_offset(survey: Survey, node: Any) -> tuple[str, int]:
    base, last = (
        (survey.text(node.left), node.right) if type(node) is s.Binary and node.op == "+" else ("", node)
    )
    number = re.fullmatch(r"(?:T\.int\d+\()?(\d{1,18})\)?", survey.text(last))
    return (base, int(number[1])) if number else (survey.text(node), 0)


def _quoted_dimensions(survey: Survey) -> None:
    """A dimension in quotes is now int32 whatever the body declares, so match its buffers in the body."""
    params = [p for p in survey.definition.parameters if survey.builtin(p.annotation) == "T.Buffer"]
    shapes = {p.name: argument(p.annotation, 0, "shape") for p in params if type(p.annotation) is s.Call}
    strings = {name: [n for n in walk(shape) if type(n) is s.String] for name, shape in shapes.items()}
    quoted = {
        word for nodes in strings.values() for node in nodes for word in _NAME.findall(string(node) or "")
    }
    declared = {name: (dtype, node) for name, dtype, node in bindings.declarations(survey) if name in quoted}
    if all(dtype == "T.int32" for dtype, _ in declared.values()):
        return
    last = max((node for _, node in declared.values()), key=lambda node: node.start)
    taken = {token.text for token in survey.names}
    edits, lines = [], []
    for param in params:
        call: Any = param.annotation
        if type(call) is not s.Call or quoted.isdisjoint(_NAME.findall(survey.text(call))):
            continue
        text = survey.rewritten(call.callee.end + 1, call.end)
        for node in strings[param.name]:
            text = text.replace(survey.text(node), string(node) or "", 1)
        handle = f"{param.name.text}_handle"
        while handle in taken:
            handle += "_"
        edits.append(survey.edit(param.name.start, call.end, f"{handle}: T.handle"))
        lines.append(f"\n{survey.margin(last)}{param.name.text} = T.match_buffer({handle}, {text}")
    edits.append(survey.insert(survey.source.text.index("\n", last.end), "".join(lines)))
    place: Token = next(name for name, nodes in strings.items() if nodes)
    survey.report(place, "a dimension in quotes is now int32: match this buffer in the body", *edits)
