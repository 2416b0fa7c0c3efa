"""The files that a compiler dumped: their order, and what each holds.

A compile leaves hundreds of files, of which few are ever run. So the functions of a dump are found from its
text alone, and it is parsed only when it is judged.
"""

import os
import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

from relaxscript import limits, parser
from relaxscript.diagnostics import Diagnostic, Error, Source, Span, fault, whole_file
from relaxscript.interpreter.inputs.array_files import PathLike
from relaxscript.ir import Module
from relaxscript.parser.context import Context
from relaxscript.sources import SourceFile, split_name

# TVM's `DumpIR` counts with at least three digits, and names a file after the pass that has just run.
_NUMBERED = re.compile(r"(\d+)_(.+)\.(?:py|rx)")
_DEFINITION = re.compile(
    r"^([ \t]*)@[\w.]*(function|prim_func)\b.*(?:\n(?![ \t]*(?:def |@)).*)*\n[ \t]*def +(\w+)", re.MULTILINE
)
_CONVENTION = re.compile(r'"calling_conv": (?:T\.int\d+\()?([12])\b')
_COMMENT = re.compile(r"^[ \t]*#.*", re.MULTILINE)
_EMPTY_CLASS = re.compile(r"^class \w+:\n(?:\s+(?:pass|I\.module_\w+\(.*\)))+\s*\Z", re.MULTILINE)
_SECOND = 10**9

# A `packed` function is a kernel in the calling convention of `MakePackedAPI`, which cannot be run.
Kind = Literal["relax", "kernel", "device", "packed"]


class Definition(NamedTuple):
    kind: Kind
    start: int
    end: int


class Dump:
    """One file, or one script of it."""

    def __init__(self, argument: str, values: Mapping[str, Any] | None = None) -> None:
        # As it was given, so with the `::NAME` that tells it from other scripts of its file.
        self.argument = argument
        self.path, self._script = split_name(argument)
        self.name = os.path.basename(argument)
        numbered = _NUMBERED.fullmatch(self.name)
        self.number = int(numbered[1]) if numbered else None
        # The pass that wrote it. For a file that `DumpIR` did not name, this is the file's name.
        self.pass_name = numbered[2] if numbered else self.name
        try:
            with open(self.path, "rb") as file:
                self._content = file.read(limits.FILE_CHARACTERS + 1)
        except OSError as error:
            message = f"the file cannot be read: {error.strerror}"
            raise fault("unreadable-file", message, whole_file(self.path)) from None
        self._values = values

    def __repr__(self) -> str:
        return f"Dump({self.path!r})"

    @property
    def span(self) -> Span:
        return whole_file(self.path)

    @cached_property
    def _file(self) -> SourceFile:
        return SourceFile(self._content, self.path, self._values)

    @cached_property
    def text(self) -> str:
        """The file's text, or "" if it cannot be decoded. `parse` then reports the error."""
        try:
            return (self._file.load(self._script).source if self._script else self._file.source).script
        except Error:
            return ""

    def repeats(self, other: "Dump") -> bool:
        return self._content == other._content and self._script == other._script

    @cached_property
    def definitions(self) -> dict[str, Definition]:
        """The functions of the module, without those that are local to others."""
        found = list(_DEFINITION.finditer(self.text))
        margin = min((len(match[1]) for match in found), default=0)
        found = [match for match in found if len(match[1]) == margin]
        ends = [match.start() for match in found[1:]] + [len(self.text)]
        definitions = {}
        for match, end in zip(found, ends, strict=False):
            kind: Kind = "relax" if match[2] == "function" else "kernel"
            if kind == "kernel" and (convention := _CONVENTION.search(self.text, match.end(), end)):
                kind = "packed" if convention[1] == "1" else "device"
            definitions[match[3]] = Definition(kind, match.start(), end)
        return definitions

    def names(self, *kinds: Kind) -> set[str]:
        return {name for name, definition in self.definitions.items() if definition.kind in kinds}

    def text_of(self, name: str) -> str:
        _, start, end = self.definitions[name]
        return _COMMENT.sub("", self.text[start:end]).rstrip()

    @cached_property
    def preamble(self) -> str:
        """The text above the functions, such as constants, on which their meaning may depend."""
        start = min((definition.start for definition in self.definitions.values()), default=0)
        return _COMMENT.sub("", self.text[:start]).strip()

    @property
    def is_empty_module(self) -> bool:
        return not self.definitions and bool(_EMPTY_CLASS.search(self.text))

    @cached_property
    def omits_constants(self) -> bool:
        uses = re.search(r'\bmetadata\["(?:ir\.GenericConst|relax\.expr\.Constant)"\]', self.text)
        return bool(uses) and not re.search(r"^metadata *=", self.text, re.MULTILINE)

    def parse(self, **names: Any) -> Module:
        """The module, without its packed functions. `names` are defined for it, as by its top lines."""
        if not self._content:
            hint = "DumpIR leaves such a file when TVM cannot print a module"
            raise fault("empty-file", "the file is empty", self.span, help=hint)
        packed = [definition for definition in self.definitions.values() if definition.kind == "packed"]
        if self._script or not (packed or names):
            return self._file.load(self._script).module
        pieces, position = [], 0
        for _, start, end in packed:
            # Blanks keep every offset, and the parser passes over them quickly.
            pieces += [self.text[position:start], " " * (end - start - 1) + "\n"]
            position = end
        source = Source("".join(pieces) + self.text[position:], self.path, shown=self.text)
        return parser.read(Context(source, values={**(self._values or {}), **names})).require_whole().module


def list_dumps(paths: Iterable[PathLike]) -> tuple[list[str], list[Diagnostic]]:
    """The files in order, and a remark on those that an earlier compile left."""
    files: list[str] = []
    remarks: list[Diagnostic] = []
    for path in (os.fspath(path) for path in paths):
        found, left_over = _in_folder(path) if os.path.isdir(path) else ([path], [])
        files += found
        remarks += left_over
    # A shell's `*` puts 1000_ before 100_, and before 999_.
    numbers = [_number(file) for file in files]
    is_glob = files == sorted(files) and len(set(map(os.path.dirname, files))) == 1
    if is_glob and min(numbers) >= 0:
        files.sort(key=_number)
    return files, remarks


def _number(path: str) -> int:
    numbered = _NUMBERED.fullmatch(os.path.basename(path))
    return int(numbered[1]) if numbered else -1


def _in_folder(folder: str) -> tuple[list[str], list[Diagnostic]]:
    try:
        files = [str(file) for file in Path(folder).iterdir() if _number(file.name) >= 0]
        written = {file: os.stat(file).st_mtime_ns for file in files}
    except OSError as error:
        message = f"the folder cannot be read: {error.strerror}"
        raise fault("unreadable-file", message, whole_file(error.filename or folder)) from None
    if not files:
        message = f"there is no file in {folder} that is named as DumpIR does, like 004_LegalizeOps.py"
        raise fault("no-files", message, help="name the files themselves, in the order of the passes")
    files.sort(key=lambda file: (_number(file), file))
    numbers = [_number(file) for file in files]
    # A second compile counts from 0 again and overwrites only files of the same name, so older files may
    # remain.
    started = max(written[file] for file in files if _number(file) == numbers[0])
    fresh = [file for file in files if written[file] >= started]
    stale = [file for file in files if written[file] < started]
    times = [written[file] for file in fresh]
    is_unbroken = [_number(file) - numbers[0] for file in fresh] == list(range(len(fresh)))
    is_one_compile = is_unbroken and len(fresh) > 1 and times == sorted(times)
    is_ambiguous = len(set(numbers)) < len(numbers)
    if (
        is_one_compile
        and stale
        and (is_ambiguous or started - max(map(written.__getitem__, stale)) > _SECOND)
    ):
        message = (
            f"{len(stale):,} files were passed over, since they are older than {os.path.basename(fresh[0])}"
        )
        hint = "an earlier compile seems to have left them; if not, name the files instead of the folder"
        # If no number repeats, only the files' times suggest a second compile, which is less certain.
        severity: Literal["note", "warning"] = "note" if is_ambiguous else "warning"
        return fresh, [
            Diagnostic("stages-skipped", message, whole_file(stale[0]), help=hint, severity=severity)
        ]
    if not is_ambiguous:
        return files, []
    twin = next(i for i, number in enumerate(numbers) if number == numbers[i + 1])
    names = " and ".join(map(os.path.basename, files[twin : twin + 2]))
    hint = "dump again with DumpIR(folder, refresh=True), or name the files of one compile"
    raise fault("mixed-dumps", f"{folder} mixes the dumps of several compiles, such as {names}", help=hint)
