"""A file and the scripts in it."""

from __future__ import annotations

import io
import os
import re
import tokenize
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Literal

from relaxscript import limits, parser
from relaxscript.diagnostics import Diagnostic, Error, Source, Span, fault, suggest, whole_file
from relaxscript.ir import abridging
from relaxscript.messages import first_of
from relaxscript.parser.context import Context
from relaxscript.sources import logs, markdown, notebooks, python
from relaxscript.sources.aliases import Aliases
from relaxscript.sources.outline import Statement, new_root
from relaxscript.sources.script import Script

Kind = Literal["script", "python", "notebook", "markdown", "text"]
_KINDS: dict[str, Kind] = {
    ".rx": "script", ".py": "python", ".ipynb": "notebook", ".md": "markdown", ".markdown": "markdown",
}  # fmt: skip
# Beside its definitions, a dump has only imports, a docstring and constants.
_HEADER = re.compile(r"""(?:import|from)\s|[rRuU]?"|[\w\s,()]+=(?!=)""")
_PYTHON_START = re.compile(r"""(?:\s++|#.*+)*+(?:@|(?:import|from|def|class)\s|[rRuU]?["']|\w[\w, ]*+=)""")
_DECORATOR_LINE = re.compile(r"^[ \t\f]*@", re.MULTILINE)
_FENCE = re.compile("```|~~~")
_NAMES_LISTED = 30


def kind_of(path: str) -> Kind:
    return _KINDS.get(os.path.splitext(path)[1].lower(), "text")


class SourceFile:
    """The content of a file, whose kind follows from its name. Raises `Error` if it cannot be searched."""

    def __init__(self, content: bytes | str, path: str, values: Mapping[str, Any] | None = None) -> None:
        if len(content) > limits.FILE_CHARACTERS:
            raise limits.exceeded("the size of the file in bytes", limits.FILE_CHARACTERS, whole_file(path))
        self.content, self.path, self.kind = content, path, kind_of(path)
        # Keeps the tensors of an abridged text alive. `abridging.pieces` puts them back when it is written.
        self._payloads = abridging.payloads_in(content)
        # What the user gives to names in the Python around the scripts.
        self.values = values or {}

    def mentions(self, name: str) -> bool:
        # In a notebook's JSON, a line can start after `\n`.
        return bool(re.search(rf"(?:\b|(?<=\\n)){re.escape(name)}\b", self.text))

    @cached_property
    def encoding(self) -> str:
        if self.kind == "python" and isinstance(self.content, bytes):
            try:
                declared = tokenize.detect_encoding(io.BytesIO(self.content).readline)[0]
                return declared.removesuffix("-sig")
            except SyntaxError:
                pass  # Decoding says what is wrong, and where.
        return "utf-8"

    @cached_property
    def text(self) -> str:
        """The decoded content, with its byte order mark and its line ends."""
        try:
            text = self.content if isinstance(self.content, str) else self.content.decode(self.encoding)
            return abridging.holding(text)
        except (UnicodeError, LookupError) as error:
            before = self.content[: getattr(error, "start", 0)]
            assert isinstance(before, bytes)
            source = parser.source_of(before.decode(errors="replace") + "\ufffd", self.path)
            message = "the file is not UTF-8 text: it is binary, or in an encoding such as UTF-16 or Latin-1"
            if self.encoding != "utf-8":
                message = f"the file is not in the encoding that it declares, {self.encoding}"
            place = Span(source, source.end - 2, source.end - 1)
            raise fault("encoding", message, place, help="save it as UTF-8") from None

    @cached_property
    def source(self) -> Source:
        return parser.source_of(self.text, self.path)

    @property
    def scripts(self) -> list[Script]:
        """Each module, and each function outside a module, in order."""
        return self._found.scripts

    @property
    def diagnostics(self) -> list[Diagnostic]:
        """About code that could not be searched, or is in another language."""
        return self._found.diagnostics

    @cached_property
    def is_host(self) -> bool:
        """Whether it has scripts among other things, so that no script's text may replace it."""
        if self.kind == "script" or not self.scripts:
            return False
        # A dump that fails as one module is a host only if its scripts are fine, so that the Python is the
        # cause.
        return not self._looks_like_dump or not (self.whole or self._errors_of_scripts())

    @property
    def is_log(self) -> bool:
        return self.kind == "text" and not self._is_searched_as_python and bool(self.scripts)

    @cached_property
    def whole(self) -> parser.Analysis | None:
        """The file read as one module, if it is an `.rx` file or a dump."""
        # Parse a text in which no script was found too, in order to report what is wrong with it.
        is_unknown = self.kind == "text" and not self.scripts
        is_unknown = is_unknown and not any(found.code == "other-language" for found in self.diagnostics)
        if not (self.kind == "script" or is_unknown or self._looks_like_dump):
            return None
        analysis = parser.read(Context(self.source, values=self.values))
        if analysis.diagnostics and self.kind not in ("script", "text"):
            # The statements at its top may be general Python, so fall back on reading each script separately.
            return None
        return analysis

    def pick(self, name: str | None) -> Script:
        """The script whose name is `name` or ends with it. A file with one script needs no name."""
        scripts = self.scripts
        if not scripts:
            errors = [found for found in self.diagnostics if found.severity == "error"]
            message = "the file has no @R.function, @T.prim_func or @I.ir_module"
            raise Error(errors) if errors else fault("empty-file", message, whole_file(self.path))
        matches = [script for script in scripts if script.name == name] or [
            script for script in scripts if name is None or _ends_with(script.name, name)
        ]
        if len(matches) == 1:
            return matches[0]
        names = [script.name for script in matches or scripts]
        listed = first_of(names, _NAMES_LISTED)
        if not matches:
            hint = suggest(name or "", {*names, *(other.rpartition("::")[2] for other in names)})
            message = f"the file has no script `{name}`; it has {listed}"
            raise fault("unknown-script", message, whole_file(self.path), help=hint)
        message = f"the file has {len(names):,} scripts{f' called `{name}`' * bool(name)}: {listed}"
        hint = f"pick one, as in {self.path}::{names[0]}"
        raise fault("ambiguous-script", message, whole_file(self.path), help=hint)

    def load(self, name: str | None = None) -> parser.Analysis:
        """Read the one script that is meant, and raise an `Error` if it is wrong or known only in part."""
        if name is None and not self.whole and self._looks_like_dump and not self.is_host:
            raise Error(self._errors_of_scripts())
        analysis = (name is None and self.whole) or self.pick(name).analyse(values=self.values)
        return analysis.require_whole()

    @cached_property
    def _found(self) -> python.Finder:
        if python.may_hold_script(self._words) or (self.kind == "notebook" and "function" in self._words):
            return self._searched
        return python.Finder()

    @property
    def host_statements(self) -> list[tuple[Statement, Aliases]]:
        """The Python around the scripts, if the file mentions TVM at all."""
        return (self._searched if "tvm" in self._words else self._found).host_statements

    @cached_property
    def _words(self) -> str:
        """The content for quick substring tests, without decoding.

        NULs are dropped, so that UTF-16 is found and refused.
        """
        content = self.content
        return content if isinstance(content, str) else content.replace(b"\0", b"").decode("latin-1")

    @cached_property
    def _searched(self) -> python.Finder:
        finder = python.Finder()
        if self._is_searched_as_python:
            finder.search(new_root(self.source), self.source, 0, self.source.end)
        elif self.kind == "notebook":
            notebooks.search(finder, self.source)
        elif self.kind == "markdown":
            markdown.search(finder, self.source)
        else:
            logs.search(finder, parser.source_of(logs.without_colours(self.text), self.path))
        finder.number_namesakes()
        return finder

    @cached_property
    def _is_searched_as_python(self) -> bool:
        """Whether to search the file as Python code.

        A dump is recognised by its start, whatever its suffix.
        """
        text = self.source.text
        if self.kind == "markdown" and _FENCE.search(text):
            return False
        if self.kind in ("script", "python"):
            return True
        return bool(_PYTHON_START.match(text) and _DECORATOR_LINE.search(text))

    @cached_property
    def _looks_like_dump(self) -> bool:
        """Whether it has one module, or only functions, and nothing else but what a dump has at its top."""
        if not self.scripts or not self._is_searched_as_python:
            return False
        definitions = {script.statement for script in self.scripts}
        *_, root = self.scripts[0].statement.ancestors()
        in_function = any(outer.keyword == "def" for inner in definitions for outer in inner.ancestors())
        if self.kind == "text" and not in_function:
            # This is no `.py` file, so a plain `def` or `class` is a script that has lost its decorator.
            definitions = {statement for statement in root.body if statement.name}
        if any(definition.parent is not root for definition in definitions):
            return False
        if len(definitions) > 1 and any(definition.keyword == "class" for definition in definitions):
            return False
        # In Python, a statement after a script may reassign its constants, so the scripts must come last.
        if self.kind == "python" and not definitions.issuperset(root.body[-len(definitions) :]):
            return False
        return all(statement in definitions or _HEADER.match(statement.code) for statement in root.body)

    def _errors_of_scripts(self) -> list[Diagnostic]:
        return [found for script in self.scripts for found in script.analyse().diagnostics]


def _ends_with(qualified: str, name: str) -> bool:
    return any(f"::{form}".endswith(f"::{name}") for form in (qualified, qualified.partition("#")[0]))
