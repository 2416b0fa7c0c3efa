"""Expands `T.macro`, `T.inline` and `R.macro`, and calls of helper functions."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from relaxscript import limits
from relaxscript.diagnostics import Error, Label, Source, Span, fault
from relaxscript.ir.text import describe
from relaxscript.parser.list_limits import require_bounded
from relaxscript.parser.python.origins import Place
from relaxscript.parser.python.unknowns import Unknown
from relaxscript.parser.resolver import callee_name
from relaxscript.parser.scope import CONSTANTS, Poisoned
from relaxscript.parser.syntax import tree as s

if TYPE_CHECKING:
    from relaxscript.parser.evaluator import Evaluator

DECORATORS = ("T.macro", "T.inline", "R.macro")
_Parameter = inspect.Parameter
_NOT_RETURNED = object()
_ADD_A_STATEMENT = ("T.buffer_store", "T.evaluate")
_MISTAKES = ("index-count", "limit", "rank-mismatch", "shape-mismatch", "undefined-variable", "unknown-op")


@dataclass(eq=False, repr=False)
class Macro:
    """A function that is expanded where it is called. Without a `decorator`, it is a helper function."""

    definition: s.Definition
    decorator: str | None
    hygienic: bool
    signature: inspect.Signature
    source: Source
    # The names around the definition: those of a script or another macro, and then those of the Python.
    closure: Callable[[], dict[str, Any]]
    place: Place | None
    calls: int = 0

    @property
    def name(self) -> str:
        return self.definition.name.text

    def __repr__(self) -> str:
        return f"the {'macro' if self.decorator else 'helper function'} `{self.name}`"


def is_macro(reader: Evaluator, node: s.Definition) -> bool:
    """Whether this defines a macro or a helper function."""
    kinds = [callee_name(reader, decorator.value) for decorator in node.decorators]
    return not kinds or (len(kinds) == 1 and kinds[0] in DECORATORS)


def define(reader: Evaluator, node: s.Definition) -> Macro:
    """The value of a definition for which `is_macro` holds."""
    call = node.decorators[0].value if node.decorators else None
    decorator = callee_name(reader, call)
    args, options = reader.arguments(call.items) if type(call) is s.Call else ([], {})
    hygienic = options.pop("hygienic", True) if decorator != "T.inline" else True
    if args or options or not isinstance(hygienic, bool):
        takes = "no arguments" if decorator == "T.inline" else "only `hygienic=True` or `hygienic=False`"
        raise fault("bad-argument", f"{decorator} takes {takes}", reader.span(call))
    closure = reader.scope.closure()
    if decorator in ("T.macro", "R.macro"):
        closure = closure().copy  # These take the values of their names at once.
    reader.context.leans_on_python = True
    return Macro(node, decorator, hygienic, _signature(reader, node), reader.source, closure, reader.python)


def _signature(reader: Evaluator, node: s.Definition) -> inspect.Signature:
    parameters = []
    kind: Any = _Parameter.POSITIONAL_OR_KEYWORD
    try:
        for param in node.parameters:
            default = _Parameter.empty if param.default is None else reader.value(param.default)
            own = {"*": _Parameter.VAR_POSITIONAL, "**": _Parameter.VAR_KEYWORD}.get(param.stars, kind)
            if param.name.text != "*":
                parameters.append(_Parameter(reader.target_name(param.name), own, default=default))
            kind = _Parameter.KEYWORD_ONLY if param.stars else kind
        return inspect.Signature(parameters)
    except ValueError as error:
        raise fault("syntax", f"in `{node.name.text}`: {error}", reader.span(node.name)) from None


def expand(reader: Evaluator, macro: Macro, args: list[Any], keywords: dict[str, Any], call: Span) -> Any:
    """Read the body with its parameters bound, and give its result."""
    node, context = macro.definition, reader.context
    macro.calls += 1
    try:
        bound = macro.signature.bind(*args, **keywords)
    except TypeError as mismatch:
        labels = [(Span(macro.source, node.name.start, node.name.end), "defined here")]
        reader.certain = fault("bad-argument", f"{macro.name}: {mismatch}", labels=labels)
        raise reader.certain from None
    bound.apply_defaults()
    require_bounded(bound.arguments, written=call.end - call.start)
    if reader.on_unknown_path and macro in reader.expanding:
        return reader.unknown()  # Nothing tells when the recursion ends.
    names = (macro.closure() if macro.hygienic else reader.names) | CONSTANTS | bound.arguments
    place = macro.place if macro.hygienic else reader.python
    reported = len(context.errors)
    with _counted(reader, macro, call), reader.elsewhere(macro.source, place, names, not macro.decorator):
        try:
            return reader.macro_body(macro) if macro.decorator else _helper_result(reader, macro, call)
        except Error as error:
            error.diagnostics[:] = [_from_call(found, macro, call) for found in error.at(call).diagnostics]
            raise
        finally:
            # A mistake in a macro is reported once, however often it is expanded.
            fresh = [_from_call(found, macro, call) for found in context.errors[reported:]]
            if fresh:
                seen = {str(found) for found in context.errors[:reported]}
                context.errors[reported:] = [found for found in fresh if str(found) not in seen]


def _from_call(found: Any, macro: Macro, call: Span) -> Any:
    label = Label(call, f"in this call of `{macro.name}`")
    is_labelled = any(other.message == label.message for other in found.labels)
    return found if is_labelled or found.span is call else found._replace(labels=(*found.labels, label))


@contextmanager
def _counted(reader: Evaluator, macro: Macro, call: Span) -> Iterator[None]:
    spend(reader, s.block_end(macro.definition) - macro.definition.start, call)
    if len(reader.expanding) >= limits.MACRO_DEPTH:
        reader.context.expanded = limits.EXPANDED_CHARACTERS + 1
        raise limits.exceeded("the depth of calls of macros and helper functions", limits.MACRO_DEPTH, call)
    reader.expanding.append(macro)
    try:
        yield
    finally:
        reader.expanding.pop()


def spend(reader: Evaluator, characters: int, span: Span) -> None:
    """Count the characters of an expansion against the file's limit."""
    context = reader.context
    if context.expanded > limits.EXPANDED_CHARACTERS and context.errors:
        raise Poisoned
    context.expanded += characters
    if context.expanded > limits.EXPANDED_CHARACTERS:
        raise limits.exceeded("the length of all that is expanded", limits.EXPANDED_CHARACTERS, span)


def _helper_result(reader: Evaluator, macro: Macro, call: Span) -> Any:
    try:
        result = _run(reader, macro.definition.body)
    except Error as error:
        # In a Python file, assume that the failure is Python that we cannot evaluate, and no mistake.
        if not reader.python or error.diagnostics[0].code in _MISTAKES:
            raise
        if reader.is_excused(error):
            return reader.unknown()
        return reader.lack(f"{macro.name}(...)", call, "is Python that would have to be run")
    require_bounded(result, written=s.block_end(macro.definition) - macro.definition.start)
    return None if result is _NOT_RETURNED else result


def _run(reader: Evaluator, body: list[s.Statement]) -> Any:
    """Interpret a helper function's statements up to its `return`, taking the branches that known values
    choose.
    """
    for node in body:
        if type(node) is s.Simple and node.keyword == "return":
            return node.value and reader.value(node.value)
        if type(node) is s.Assign and type(node.target) is not s.Subscript:
            assign(reader, node.target, reader.value(node.value))
        elif type(node) is s.Definition and is_macro(reader, node):
            reader.define(node.name, define(reader, node))
        elif type(node) is s.If:
            chosen = node if truth(reader.value(node.condition)) else node.otherwise
            if chosen and (result := _run(reader, chosen.body)) is not _NOT_RETURNED:
                return result
        elif type(node) is s.Loop and node.target:
            for value in iterated(reader, node.value, s.block_end(node) - node.start):
                assign(reader, node.target, value)
                if (result := _run(reader, node.body)) is not _NOT_RETURNED:
                    return result
        elif type(node) is s.AugmentedAssign and not isinstance(reader.value(node.target), list):
            reader.define(
                node.target, reader.value(s.Binary(node.op, node.target, node.value, node.start, node.end))
            )
        elif type(node) is s.Simple and node.value and callee_name(reader, node.value) in _ADD_A_STATEMENT:
            reader.value(node.value)
        elif not _does_nothing(node):
            message = "a helper function may only assign names, use `if` and `for` on constants, and return"
            raise fault("unsupported", message, reader.span(node), help="for statements, write a macro")
    return _NOT_RETURNED


def iterated(reader: Evaluator, node: s.Expression, length: int) -> Sequence[Any]:
    """The values that a loop iterates over.

    `length` is the size of its body, which counts against the limit.
    """
    with reader.as_python():
        values = reader.value(node)
    if not isinstance(values, tuple | list):
        message = f"expected a list to go through, found {describe(values)}"
        raise fault("type-mismatch", message, reader.span(node))
    spend(reader, len(values) * length, reader.span(node))
    return values


def _does_nothing(node: s.Statement) -> bool:
    """Whether this is a docstring, `pass`, or an `assert`, which decides nothing about the result."""
    return type(node) is s.Simple and (node.keyword in ("pass", "assert") or type(node.value) is s.String)


def truth(value: Any) -> bool:
    if not isinstance(value, int | float | str | tuple | list | dict | None):
        raise fault("type-mismatch", f"expected a constant as the condition, found {describe(value)}")
    return bool(value)


def assign(reader: Evaluator, target: s.Expression, value: Any) -> None:
    """Python's assignment, which only names values."""
    if type(target) is s.Grouped:
        assign(reader, target.inner, value)
    elif type(target) is not s.Display:
        reader.define(target, value)
    else:
        for item, part in zip(target.items, unpacked(reader, target, value), strict=True):
            assign(reader, item.value if type(item) is s.Starred else item, part)


def unpacked(reader: Evaluator, target: s.Display, value: Any) -> list[Any]:
    """A value's part for each item of a target such as `a, *rest`."""
    items = target.items
    if type(value) is Unknown:
        return [Unknown() for _ in items]
    parts = list(value) if isinstance(value, tuple | list) else None
    star = next((index for index, item in enumerate(items) if type(item) is s.Starred), None)
    if parts is not None and star is not None and len(parts) >= len(items) - 1:
        end = len(parts) - (len(items) - star - 1)
        parts[star:end] = [parts[star:end]]
    if parts is None or len(parts) != len(items):
        found = describe(value) if parts is None else len(parts)
        raise fault("unpack-mismatch", f"expected {len(items)} values, found {found}", reader.span(target))
    return parts
