"""Gives the names of the Python around a script their values, where those are certain."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from relaxscript import limits
from relaxscript.diagnostics import Diagnostic, Error, Span, fault
from relaxscript.ir import SymVar
from relaxscript.parser.list_limits import require_bounded
from relaxscript.parser.python import macros, origins
from relaxscript.parser.python.library import MATH
from relaxscript.parser.python.origins import Origin, Place
from relaxscript.parser.python.unknowns import Missing, Unknown
from relaxscript.parser.scope import CONSTANTS, MISSING, MetaValue, TypeVariable
from relaxscript.parser.syntax import tree as s
from relaxscript.parser.syntax.lalr import parse_file, parse_items

if TYPE_CHECKING:
    from relaxscript.parser.evaluator import Evaluator

_NOT_RUN = "is computed by Python that would have to be run"


class Constants:
    """The constants that one function of a script has asked for."""

    def __init__(self, reader: Evaluator) -> None:
        self.reader = reader
        self.context = reader.context
        # By name and the place of its origin: the value, and what is missing from it.
        self._values: dict[tuple[str, object, int], tuple[Any, dict[str, Missing]]] = {}
        self._depth = 0

    def dotted(self, text: str, span: Span, place: Place, is_called: bool) -> tuple[str, Any]:
        """The longest start of a dotted name that has a value, and that value or MISSING.

        `--set` cannot give an object or a function, so `config.size` is reported as missing, not `config`.
        """
        context, parts = self.context, text.split(".")
        for start in (".".join(parts[:length]) for length in range(len(parts), 1, -1)):
            if start in context.values:
                return start, context.values[start]
        before = dict(context.missing)
        value = self.lookup(parts[0], place)
        if type(value) is not Unknown or not (is_called or parts[1:]):
            return parts[0], value
        causes = [each for name, each in context.missing.items() if name not in before]
        is_input = not is_called and isinstance(place.origin(parts[0]), origins.Parameter)
        reason = f"belongs to `{parts[0]}`, which is not known" if parts[1:] else "would have to be run"
        if not parts[1:] and causes and causes[-1].name == text:
            reason = causes[-1].reason
        context.missing = before
        context.missing.setdefault(text, Missing(text, span, reason, not is_called, is_input))
        return text, Unknown(parts[-1])

    def lookup(self, name: str, place: Place) -> Any:
        """The value that a name has at a place, or MISSING if nothing defines it."""
        origin = place.origin(name)
        if origin is None:
            return MISSING
        given = self.context.values.get(name, MISSING)
        if given is not MISSING and not _starts_as_parameter(name, origin):
            return given
        value, missing = self._resolved(name, origin)
        if _is_mutable(value) and place.may_mutate(name, any(map(_is_mutable, _parts(value)))):
            value, missing = _lacking(name, origin.span, "may be changed by other code")
        if given is not MISSING and name in missing:
            return given
        self.context.missing |= missing
        self.context.leans_on_python |= bool(missing)
        return value

    def _resolved(self, name: str, origin: Origin) -> tuple[Any, dict[str, Missing]]:
        key = name, origin.span.source, origin.span.start
        if key in self._values:
            return self._values[key]
        # Start as unknown, which is what a circular or too deeply nested definition then gets.
        self._values[key] = _lacking(name, origin.span, _NOT_RUN)
        if self._depth >= limits.MACRO_DEPTH:
            return self._values.pop(key)
        context = self.context
        outer, context.missing = context.missing, {}
        self._depth += 1
        try:
            value = self._evaluated(name, origin)
            # If only parameters are missing, ask the user for those. Otherwise ask for this name itself.
            if type(value) is not Unknown or all(
                each.is_parameter or each.name == name for each in context.missing.values()
            ):
                self._values[key] = value, context.missing
        except Error:
            pass  # Errors in the Python around a script are not reported.
        finally:
            context.missing = outer
            self._depth -= 1
        value = self._values[key][0]
        if type(value) is Unknown and value.name == "?":
            value.name = name
        return self._values[key]

    def _evaluated(self, name: str, origin: Origin | None) -> Any:
        match origin:
            case origins.Parameter(span, function, default):
                if name in self.context.values:
                    return self.context.values[name]
                reason = f"is a parameter of `{function}`" + (f", by default {default}" if default else "")
                self.context.missing[name] = Missing(name, span, reason, is_parameter=True)
                return Unknown(name)
            case origins.Imported(span, path):
                reader = self.reader
                known = (
                    MATH.get(path)
                    or reader.builtins.get(path)
                    or reader.builtin(reader.builtin_name(path) or "")
                )
                return known or reader.lack(name, span, "is imported", settable=True)
            case origins.Uncertain(span, reason):
                return self.reader.lack(name, span, reason, settable=True)
            case origins.Assigned():
                return self._assigned(name, origin)
            case origins.Defined():
                return self._defined(name, origin)
            case origins.Branch(span, condition, place, then, otherwise):
                test = self._expression(condition, place)
                if type(test) is Unknown:
                    # The branch that is not taken may need values too, but those can be asked for later.
                    return Unknown(name)
                if chosen := then if macros.truth(test) else otherwise:
                    value, missing = self._resolved(name, chosen)
                    self.context.missing |= missing
                    return value
        raise fault("undefined-variable", f"`{name}` has no value")

    def _assigned(self, name: str, origin: origins.Assigned) -> Any:
        reader = self.reader
        value = self._expression(origin.value, origin.place)
        if origin.op:
            before = self.lookup(name, origin.place)
            value = reader.combine(origin.op, before, value, origin.span)
        require_bounded(value, written=origin.value.end - origin.value.start)
        for index in origin.path:
            if type(value) is Unknown:
                return Unknown(name)
            if not isinstance(value, tuple | list) or (
                type(index) is int and not -len(value) <= index < len(value)
            ):
                raise fault("unpack-mismatch", f"the value has no part for `{name}`")
            value = list(value[index]) if isinstance(index, slice) else value[index]
        if isinstance(value, SymVar) and not value.name:
            return TypeVariable(value.dtype)
        return value.value if isinstance(value, MetaValue) else value

    def _expression(self, text: Span, place: Place) -> Any:
        items = parse_items(text)
        is_tuple = len(items) != 1 or text.source.text[items[0].end : text.end].strip() == ","
        node = s.Display("tuple", items, text.start, text.end) if is_tuple else items[0]
        with self.reader.elsewhere(text.source, place, dict(CONSTANTS), is_python=True):
            if type(node) is s.Lambda:
                return macros.define(self.reader, _as_definition(node))
            return self.reader.value(node)

    def _defined(self, name: str, origin: origins.Defined) -> Any:
        errors: list[Diagnostic] = []
        statements, _ = parse_file(origin.source, errors)
        if errors or type(node := statements[0]) is not s.Definition:
            raise fault("unsupported", f"`{name}` is no function that can be read")
        with self.reader.elsewhere(origin.source, origin.place, dict(CONSTANTS), is_python=True):
            if macros.is_macro(self.reader, node):
                return macros.define(self.reader, node)
        return self.reader.lack(name, origin.span, "is another script or a decorated function")

    def script(self, name: str, place: Place) -> origins.Defined | None:
        """The definition of the function that a name stands for, through plain aliases."""
        origin = place.origin(name)
        for _ in range(limits.MACRO_DEPTH):
            if not isinstance(origin, origins.Assigned) or origin.path or origin.op:
                break
            alias = origin.value.text.strip()
            origin = origin.place.origin(alias) if alias.isidentifier() else None
        return origin if isinstance(origin, origins.Defined) else None


def _lacking(name: str, span: Span, reason: str) -> tuple[Unknown, dict[str, Missing]]:
    return Unknown(name), {name: Missing(name, span, reason)}


def _starts_as_parameter(name: str, origin: Origin | None) -> bool:
    """Whether the name is a parameter that the function reassigns, so that `--set` gives its first value."""
    waiting, seen = [origin], set()
    while waiting:
        origin = waiting.pop()
        if isinstance(origin, origins.Parameter):
            return True
        if origin and (key := (origin.span.source, origin.span.start)) not in seen:
            seen.add(key)
            if isinstance(origin, origins.Branch):
                waiting += origin.then, origin.otherwise
            elif isinstance(origin, origins.Assigned):
                waiting.append(origin.place.origin(name))
    return False


def _parts(value: Any) -> Any:
    return value.values() if isinstance(value, dict) else value if isinstance(value, tuple | list) else ()


def _is_mutable(value: Any) -> bool:
    return isinstance(value, list | dict) or any(map(_is_mutable, _parts(value)))


def _as_definition(node: s.Lambda) -> s.Definition:
    name = s.Token("NAME", "lambda", node.start, node.start + len("lambda"))
    parameters = [s.Parameter(each, None, each.end) for each in node.names]
    body: list[s.Statement] = [s.Simple("return", node.body, node.body.start, node.end)]
    return s.Definition(name, [], parameters, None, [], body, node.start, node.end)
