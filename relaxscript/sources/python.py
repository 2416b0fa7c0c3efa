"""Finds the scripts in Python code. The finders of the other kinds of file hand their code to this one."""

from __future__ import annotations

import re
from collections import Counter

from relaxscript.diagnostics import Diagnostic, Source, Span
from relaxscript.sources.aliases import Aliases
from relaxscript.sources.outline import Statement, outline
from relaxscript.sources.script import Script

_DECORATORS = ("I.ir_module", "R.function", "T.prim_func")
_DECORATOR = re.compile(r"@\s*([\w.]+)")
_LIKELY_DECORATOR = re.compile(r"@(?:[RTI]\.|[\w.]*function\b)")
_OPENING = re.compile(r"""("{3}|'{3})\\?\n""")
_FROM_SOURCE = re.compile(r"\bfrom_source\(\s*(\w+)\s*[,)]")


def may_hold_script(text: str) -> bool:
    """A quick test of the text, so that most files are never outlined."""
    words = ("prim_func", "ir_module", "tilelang", "function as ")
    return any(word in text for word in words) or bool(_LIKELY_DECORATOR.search(text))


def _marks_script(builtin: str | None) -> bool:
    """Whether a decorator marks a script. A misspelt one counts, so that it is reported and not skipped."""
    if builtin is None or builtin in _DECORATORS:
        return builtin is not None
    from difflib import get_close_matches

    return builtin.count(".") == 1 and bool(get_close_matches(builtin, _DECORATORS, cutoff=0.85))


class Finder:
    """Collects the scripts of one file."""

    def __init__(self) -> None:
        self.scripts: list[Script] = []
        # Every statement outside the scripts, with the aliases in force after it.
        self.host_statements: list[tuple[Statement, Aliases]] = []
        # About code that could not be searched, or is in another language.
        self.diagnostics: list[Diagnostic] = []
        # The aliases at the end of each root, with which its next cell starts.
        self._aliases: dict[Statement, Aliases] = {}

    def search(self, root: Statement, source: Source, start: int, end: int) -> None:
        """Add the code `start:end` to an outline, and collect its scripts."""
        known = len(root.body)
        unclosed = outline(root, source, start, end)
        sourced = set(_FROM_SOURCE.findall(source.text, start, end)) | {"from_source"}
        self._aliases.setdefault(root, Aliases())
        waiting = [(statement, root) for statement in reversed(root.body[known:])]
        after_script = False
        while waiting:
            statement, scope = waiting.pop()
            aliases = self._aliases[scope] = self._aliases[scope].after(statement)
            if self._take(statement, aliases):
                after_script = True
                continue
            self._check_line(statement, after_script)
            after_script = False
            self.host_statements.append((statement, aliases))
            if "from_source" in statement.code or statement.code.partition("=")[0].strip() in sourced:
                self._search_string(statement)
            if statement.name:
                scope, self._aliases[statement] = statement, aliases
            waiting += [(inner, scope) for inner in reversed(statement.body)]
        if unclosed is not None and not any(s.source.end == end for s in self.scripts[-1:]):
            message = "this string is never closed, so scripts may have been missed"
            place = Span(source, unclosed, unclosed + 3)
            self.diagnostics.append(Diagnostic("not-searched", message, place, severity="warning"))

    def number_namesakes(self) -> None:
        totals, seen = Counter(script.name for script in self.scripts), Counter[str]()
        for script in self.scripts:
            if totals[script.name] > 1:
                seen[script.name] += 1
                script.name += f"#{seen[script.name]}"

    def _take(self, statement: Statement, aliases: Aliases) -> bool:
        """Collect a statement if it is a script. Returns whether it is one, in any language."""
        for decorator in statement.decorators or [statement]:
            if not (found := _DECORATOR.match(decorator.code)):
                continue
            if language := aliases.look_alike(found[1]):
                self._refuse(language, Span(statement.source, decorator.start, decorator.start + found.end()))
                return True
            if _marks_script(aliases.builtin(found[1])):
                names = [outer.name for outer in statement.ancestors()][::-1] + [statement.name or "script"]
                name = "::".join(filter(None, names))
                self.scripts.append(Script(name, statement.excerpt(decorator), statement, aliases))
                return True
        return False

    def _check_line(self, statement: Statement, after_script: bool) -> None:
        """Report a line outside the scripts that may have cut one short."""
        place = Span(statement.source, statement.start, statement.end)
        if statement.code.startswith("<<<<<<<") and not statement.indent:
            self.diagnostics.append(Diagnostic("merge-conflict", "the file has merge-conflict marks", place))
        elif after_script and statement.body and not (statement.code.endswith(":") or statement.name):
            self.report_interruption(place)

    def report_interruption(self, line: Span) -> None:
        message = "this line seems to interrupt a script, whose rest was not read"
        self.diagnostics.append(Diagnostic("not-searched", message, line, severity="warning"))

    def _refuse(self, language: str, place: Span) -> None:
        if not any(found.code == "other-language" for found in self.diagnostics):
            message = (
                f"this is {language}, which looks like TVM's script but is another language, and is not read"
            )
            self.diagnostics.append(Diagnostic("other-language", message, place))

    def _search_string(self, statement: Statement) -> None:
        """Search the text that is given to `from_source`, if it has lines of its own and no escapes."""
        quote = statement.code.find('"')
        opening = _OPENING.match(statement.source.text, statement.start + quote)
        if quote < 0 or not opening or statement.code[:quote].endswith(("f", "F", "fr")):
            return
        text = statement.source.text
        closing = text.find(opening[1], opening.end(), statement.end)
        end = text.rfind("\n", 0, closing) + 1
        after = text[closing + 3 : statement.end].lstrip()
        if (
            closing < 0
            or text[end:closing].strip()
            or after[:1] not in ",)"
            or "\\" in text[opening.end() : end]
        ):
            return
        # This root lies inside the statement, so that a `pytest.raises` around the call counts.
        root = Statement(statement.source, "", statement.start, -1, statement)
        self.search(root, statement.source, opening.end(), end)
