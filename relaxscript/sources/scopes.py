"""Reaching definitions for Python: finds the statement that gives a name its value at some place."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache

from relaxscript.diagnostics import Span
from relaxscript.parser.python import origins
from relaxscript.parser.python.origins import Origin
from relaxscript.sources import bindings
from relaxscript.sources.outline import Statement

_LOOP = re.compile(r"(?:async\s+)?(?:for|while)\b")
_BRANCH = re.compile(r"(if|elif|else)\b(.*):", re.DOTALL)
_CONTINUATION = re.compile(r"(?:elif|else|except|finally)\b")
_SHARED = re.compile(r"(?:global|nonlocal)\s")
_READ_BY_TVM = re.compile(r"@\s*[\w.]*\b(?:ir_module|prim_func|function|macro|inline)\b")
_WORD = re.compile(r"\w+")


class Scopes:
    """The scopes of one file, which are indexed as they are asked for."""

    def __init__(self) -> None:
        self._words: dict[Statement, dict[str, list[Statement]]] = {}
        self._binders: dict[tuple[Statement, str], list[Statement]] = {}
        self._shared: dict[Statement, dict[str, Statement]] = {}
        self._positions: dict[Statement, dict[Statement, int]] = {}
        self._python: dict[Statement, tuple[dict[Statement, int], dict[str, list[Statement]]]] = {}
        self._exposures: dict[tuple[Statement, str, bool], Statement | None] = {}

    def mentions(self, scope: Statement, name: str) -> list[Statement]:
        """The statements of a scope that hold a word, in order, without the scopes inside it."""
        if scope not in self._words:
            words = self._words[scope] = {}
            for statement in _own_statements(scope):
                for word in {*_WORD.findall(statement.code), *"*" * statement.code.endswith("import *")}:
                    words.setdefault(word, []).append(statement)
        return self._words[scope].get(name, [])

    def positions(self, parent: Statement) -> dict[Statement, int]:
        if parent not in self._positions:
            self._positions[parent] = {statement: index for index, statement in enumerate(parent.body)}
        return self._positions[parent]

    def binders(self, scope: Statement, name: str) -> list[Statement]:
        if (scope, name) not in self._binders:
            self._binders[scope, name] = [s for s in self.mentions(scope, name) if bindings.binds(s, name)]
        return self._binders[scope, name]

    def sharing(self, scope: Statement, name: str) -> Statement | None:
        """A `global` or `nonlocal` statement that lets a function inside the scope assign the name."""
        if scope not in self._shared:
            declarations = (statement for statement in scope.walk() if _SHARED.match(statement.code))
            self._shared[scope] = {word: s for s in declarations for word in _WORD.findall(s.code)}
        return self._shared[scope].get(name)

    def exposure(self, scope: Statement, name: str, nested: bool) -> Statement | None:
        """The first statement, in the scope or a function in it, that may change the list of that name."""
        if (scope, name, nested) not in self._exposures:
            exposures = (
                statement
                for statement in self._python_in(scope)[1].get(name, ())
                if any(bindings.exposes(part, name, nested) for part in (statement, *statement.decorators))
                and not any(self._is_local(outer, name) for outer in Place._path(statement, scope)[:-1])
            )
            self._exposures[scope, name, nested] = next(exposures, None)
        return self._exposures[scope, name, nested]

    def precedes(self, scope: Statement, script: Statement, statement: Statement) -> bool:
        order = self._python_in(scope)[0]
        return order.get(script, len(order)) < order[statement]

    def _is_local(self, outer: Statement, name: str) -> bool:
        return outer.keyword == "def" and bool(self.binders(outer, name) or bindings.parameter(outer, name))

    def _python_in(self, scope: Statement) -> tuple[dict[Statement, int], dict[str, list[Statement]]]:
        """The position of each statement under a scope, and for each word, the statements outside scripts
        that have it.
        """
        if scope not in self._python:
            order, words = self._python[scope] = {}, {}
            waiting = list(reversed(scope.body))
            while waiting:
                statement = waiting.pop()
                order[statement] = len(order)
                if not any(_READ_BY_TVM.match(decorator.code) for decorator in statement.decorators):
                    code = " ".join(part.code for part in (statement, *statement.decorators))
                    for word in set(_WORD.findall(code)):
                        words.setdefault(word, []).append(statement)
                    waiting += reversed(statement.body)
        return self._python[scope]


class Place:
    """The point just before a statement.

    With `late`, the body of that function, which may be called at any time.
    """

    def __init__(self, scopes: Scopes, script: Statement, statement: Statement, late: bool = False) -> None:
        self.scopes, self.script, self.statement, self.late = scopes, script, statement, late

    def origin(self, name: str) -> Origin | None:
        return self._lookup(name)[1]

    def may_mutate(self, name: str, nested: bool) -> bool:
        scope = self._lookup(name)[0]
        if scope is None:
            return True
        # A mutation after the script in the same function cannot affect it, unless both are in a loop.
        path = self._path(self.script, scope)
        in_time = scope is _scope_of(self.script) and not any(_LOOP.match(outer.code) for outer in path)
        exposure = self.scopes.exposure(scope, name, nested)
        return exposure is not None and not (in_time and self.scopes.precedes(scope, self.script, exposure))

    @cached_property
    def _enclosing(self) -> list[tuple[Statement, bool]]:
        """The scopes to search, from the innermost, each with whether this place may run after that scope has
        ended.
        """
        found: list[tuple[Statement, bool]] = []
        late = self.late
        for outer in self.statement.ancestors():
            is_root = not outer.code
            # The names of a class are not visible in the functions inside it.
            if is_root or outer.keyword == "def" or (outer.keyword == "class" and not (found or late)):
                found.append((outer, late))
                late |= outer.keyword == "def"
            if is_root:
                break
        return found

    def _lookup(self, name: str) -> tuple[Statement | None, Origin | None]:
        for scope, late in self._enclosing:
            binders = self.scopes.binders(scope, name)
            origin: Origin | None = bindings.parameter(scope, name)
            if shared := self.scopes.sharing(scope, name):
                return scope, origins.Uncertain(_span(shared), "may be assigned by a function")
            if binders:
                origin = _Flow(self, scope, name, binders).reaching(origin, late)
            if origin:
                return scope, origin
        if stars := [s for s in self.scopes.mentions(self._enclosing[-1][0], "*") if _is_foreign(s)]:
            return None, origins.Uncertain(_span(stars[0]), "may be imported by `*`")
        return None, None

    def at(self, statement: Statement, late: bool = False) -> Place:
        return Place(self.scopes, self.script, statement, late)

    @staticmethod
    def _path(statement: Statement, scope: Statement) -> list[Statement]:
        """The statements that lead from a scope's body down to a statement."""
        path = [statement]
        while (parent := path[-1].parent) and parent is not scope:
            path.append(parent)
        return path[::-1]


def place_of(script: Statement) -> Place:
    """The place from which a script looks up the names that it does not define."""
    *_, root = script, *script.ancestors()
    return Place(_scopes_of(root), script, script)


@lru_cache(maxsize=1)
def _scopes_of(root: Statement) -> Scopes:
    """The scripts of a file are read one after another, and share its index."""
    return Scopes()


class _Flow:
    """Follows one name through the statements of one scope."""

    def __init__(self, place: Place, scope: Statement, name: str, binders: list[Statement]) -> None:
        self.place, self.scope, self.name, self.binders = place, scope, name, binders
        # Maps each statement that assigns the name (a binder), or encloses one that does, to its first
        # binder.
        self.holders = {outer: s for s in reversed(binders) for outer in Place._path(s, scope)}
        self.passed: set[Statement] = set()

    def reaching(self, origin: Origin | None, late: bool) -> Origin | None:
        """The definition that reaches the place, given the one at the start of the scope."""
        path = Place._path(self.place.statement, self.scope)
        for statement in path:
            assert statement.parent is not None
            block = statement.parent.body
            index = self.place.scopes.positions(statement.parent).get(statement, len(block))
            while (
                index
                and _branch(block[index]) in ("elif", "else")
                and _branch(block[index - 1]) in ("if", "elif")
            ):
                index -= 1  # The branches before this one were not taken.
            origin = self._after(block[: self._relevant(statement.parent, index)], origin)
            if statement in self.holders and _LOOP.match(statement.code):
                origin = self._uncertain(statement, "is assigned in a loop")
            elif statement in self.binders and statement is not path[-1]:
                self.passed.add(statement)
                origin = self._simple(statement)
        later = [binder for binder in self.binders if binder not in self.passed]
        # A notebook's cells may be run in any order.
        if not later or not (late or (origin is None and later[0].source.cell)):
            return origin
        if origin is None and len(self.binders) == 1 and later[0].parent is self.scope and late:
            return self._simple(later[0])
        return origins.Uncertain(_span(later[0]), "is assigned again, perhaps before it is used")

    def _relevant(self, parent: Statement, count: int) -> int:
        """How many of a block's first `count` statements matter: up to the last that assigns the name."""
        positions = self.place.scopes.positions(parent)
        held = (positions.get(holder, count) for holder in self.holders)
        end = max((index + 1 for index in held if index < count), default=0)
        while 0 < end < count and _CONTINUATION.match(parent.body[end].code):
            end += 1
        return end

    def _after(self, block: Sequence[Statement], origin: Origin | None) -> Origin | None:
        # An unconditional assignment overrides everything before it.
        for index in reversed(range(len(block))):
            if (
                (last := block[index]) in self.holders
                and last.tree
                and not last.body
                and not last.code.endswith(":")
            ):
                self.passed.update(self.binders[: self.binders.index(last) + 1])
                block, origin = block[index + 1 :], self._simple(last)
                break
        for group in _groups(block):
            if not any(statement in self.holders for statement in group):
                continue
            first = group[0]
            if _branch(first) == "if" and not any(statement in self.binders for statement in group):
                origin = self._chosen(group, origin)
            elif first.code.startswith("with ") and first not in self.binders and "raises" not in first.code:
                origin = self._after(first.body, origin)
            elif first in self.binders and (first.name or not first.body):
                self.passed.add(first)
                origin = self._simple(first)
            else:
                self.passed.update(
                    s for s in self.binders if not set(group).isdisjoint(Place._path(s, self.scope))
                )
                holder = next(statement for statement in group if statement in self.holders)
                where = (
                    "a loop"
                    if _LOOP.match(first.code)
                    else f"a block of `{_WORD.findall(holder.code + ' Python')[0]}`"
                )
                origin = self._uncertain(holder, f"is assigned in {where}")
        return origin

    def _chosen(self, branches: Sequence[Statement], before: Origin | None) -> Origin | None:
        result = before
        for branch in reversed(branches):
            after = self._after(branch.body, before)
            header = _BRANCH.fullmatch(branch.code)
            assert header is not None
            condition = Span(branch.source, branch.start + header.start(2), branch.start + header.end(2))
            place = self.place.at(branches[0])
            result = (
                after
                if header[1] == "else"
                else origins.Branch(_span(branch), condition, place, after, result)
            )
        return result

    def _uncertain(self, holder: Statement, reason: str) -> Origin:
        return origins.Uncertain(_span(self.holders[holder]), reason)

    def _simple(self, statement: Statement) -> Origin:
        span, tree = _span(statement), statement.tree
        if statement.name == self.name:
            source = statement.excerpt(next(iter(statement.decorators), None))
            return origins.Defined(span, source, self.place.at(statement, late=not statement.decorators))
        if isinstance(tree, ast.Import | ast.ImportFrom):
            return origins.Imported(span, bindings.imported_path(tree, self.name))
        if assignment := bindings.assignment(statement, self.name):
            value, path, op = assignment
            return origins.Assigned(span, value, self.place.at(statement), path, op)
        return origins.Uncertain(span, "is bound by Python that would have to be run")


def _span(statement: Statement) -> Span:
    return Span(statement.source, statement.start, statement.start + len(statement.code.partition("\n")[0]))


def _is_foreign(star_import: Statement) -> bool:
    return not star_import.code.startswith("from tvm.script")


def _branch(statement: Statement) -> str | None:
    found = _BRANCH.fullmatch(statement.code)
    return found and found[1]


def _groups(block: Sequence[Statement]) -> Iterator[list[Statement]]:
    """A block's statements, with each `elif`, `else`, `except` and `finally` beside its `if` or `try`."""
    group: list[Statement] = []
    for statement in block:
        if group and not _CONTINUATION.match(statement.code):
            yield group
            group = []
        group.append(statement)
    if group:
        yield group


def _scope_of(statement: Statement) -> Statement:
    return next(outer for outer in statement.ancestors() if outer.name or not outer.code)


def _own_statements(scope: Statement) -> Iterator[Statement]:
    waiting = list(reversed(scope.body))
    while waiting:
        yield (statement := waiting.pop())
        if not statement.name:
            waiting += reversed(statement.body)
