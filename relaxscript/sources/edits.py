"""Splices edits of scripts back into their file, and keeps every other byte."""

from __future__ import annotations

import json
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise

from relaxscript import line_ends
from relaxscript.diagnostics import Source, Span, fault, whole_file
from relaxscript.sources.files import SourceFile

_BOM = "\ufeff"
_JSON_GAP = re.compile(r"[\s,:]*")
_JSON_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"')
_JSON_CHARACTER = re.compile(r"\\u[dD][89abAB]..\\u[dD][c-fC-F]..|\\u....|\\.|.")

# The start and end of a part of a text, and what replaces it.
_Change = tuple[int, int, str]


def is_editable(file: SourceFile, source: Source) -> bool:
    """A log and a notebook's outputs are records of a run, and stay as they are."""
    return not file.is_log and not (source.cell and source.cell.output)


def spliced(file: SourceFile, edits: Iterable[tuple[Span, str]]) -> bytes:
    """The file's content after edits to the spans of its scripts, or of the Python around them.

    Edits must not overlap. Insertions at one place keep their order.
    """
    by_cell: dict[int | None, list[_Change]] = defaultdict(list)
    for span, text in sorted(edits, key=lambda edit: (edit[0].start, edit[0].end)):
        if not is_editable(file, span.source):
            raise fault("unwritable-file", "this is the output of a program, which is never edited", span)
        by_cell[span.source.cell and span.source.cell.number].append(_with_margins(span, text))
    changes = _in_own_line_ends(file.text, by_cell.pop(None, []))
    if by_cell:
        changes = _in_notebook(file.text, by_cell)
    try:
        if isinstance(file.content, str) or file.text.encode(file.encoding) == file.content:
            return _applied(file.text, changes).encode(file.encoding)
    except UnicodeError:
        pass
    raise fault("encoding", f"the edited file cannot be written in {file.encoding}", whole_file(file.path))


def _applied(text: str, changes: list[_Change]) -> str:
    if any(first[1] > second[0] for first, second in pairwise(changes)):
        raise ValueError("two edits overlap")
    parts, position = list[str](), 0
    for start, end, new in changes:
        parts += text[position:start], new
        position = end
    return "".join(parts) + text[position:]


def _with_margins(span: Span, text: str) -> _Change:
    """In a Markdown quote, each line that the edit starts gets its `>`."""
    source, start, end = span.source, span.start, span.end
    line = source.text.rfind("\n", 0, min(start, source.end - 1)) + 1
    margin = _margin(source, line)
    if not margin:
        return start, end, text
    last_line = source.text.rfind("\n", 0, end) + 1
    if start - line < len(margin):
        start, text = line, source.text[line:start] + text
    starts_line = start in (line, source.end)
    if end > last_line or (text[-1] != "\n" if text else not starts_line):
        rest = source.text[end : last_line + len(_margin(source, last_line))]
        end, text = end + len(rest), text + rest
    before = "\n" * starts_line
    last_counts = "" if end > last_line else r"(?!\Z)"
    text = re.sub(rf"\n{last_counts} {{0,{len(margin)}}}", "\n" + margin, before + text)
    return start, end, text.removeprefix(before)


def _margin(source: Source, line: int) -> str:
    """The start of a line, up to the last character that was blanked in it."""
    code = source.text[line : source.text.find("\n", line)]
    return source.shown[line : line + len(code) - len(code.lstrip())].rstrip()


def _in_own_line_ends(original: str, changes: list[_Change]) -> list[_Change]:
    """Changes to a source, as changes to the text that it was made from."""
    skipped = original.startswith(_BOM)
    doubles = [found.start() - index - skipped for index, found in enumerate(re.finditer("\r\n", original))]
    line_end, moved = line_ends.restored("\n", original), []
    for start, end, text in changes:
        start, end = (offset + skipped + bisect_left(doubles, offset) for offset in (start, end))
        if end > len(original):
            # The source was given a final newline that the file lacks. Do not add it to the file.
            text = ("\n" * (start > len(original)) + text).removesuffix("\n")
        moved.append((min(start, len(original)), min(end, len(original)), text.replace("\n", line_end)))
    return moved


def _in_notebook(notebook: str, by_cell: dict[int | None, list[_Change]]) -> list[_Change]:
    cells = list(_members(notebook, dict(_members(notebook, notebook.index("{")))["cells"]))
    return [
        change
        for number, (_, start) in enumerate(cells, 1)
        if number in by_cell
        for change in _in_cell(notebook, dict(_members(notebook, start))["source"], by_cell[number])
    ]


def _in_cell(notebook: str, start: int, changes: list[_Change]) -> Iterator[_Change]:
    """Changes to a cell's code, as changes to its JSON: one string, or a list with a string for each line."""
    code, end = json.JSONDecoder().raw_decode(notebook, start)
    strings = list(_JSON_STRING.finditer(notebook, start, end))
    if not strings:
        yield start, end, json.dumps(["".join(text for _, _, text in changes)])
        return
    places = [
        character.start()
        for string in strings
        for character in _JSON_CHARACTER.finditer(notebook, string.start() + 1, string.end() - 1)
    ]
    places.append(strings[-1].end() - 1)
    between = ""
    if isinstance(code, list):
        gap = notebook[strings[0].end() : strings[1].start()] if len(strings) > 1 else None
        between = f'"{gap or "," + notebook[start + 1 : strings[0].start()]}"'
    for first, last, text in _in_own_line_ends("".join(code), changes):
        lines = [json.dumps(line, ensure_ascii=False)[1:-1] for line in text.split("\n")]
        new = f"\\n{between}".join(lines)
        if last == len(places) - 1 and text.endswith("\n"):
            new = new.removesuffix(between)
        yield places[first], places[last], new


def _members(text: str, start: int) -> Iterator[tuple[str, int]]:
    """For the JSON object or list at `start`: the key of each value, if it has one, and where it starts."""

    def after_gap(offset: int) -> int:
        return _JSON_GAP.match(text, offset).end()  # type: ignore[union-attr]

    decode, position, key = json.JSONDecoder().raw_decode, after_gap(start + 1), ""
    while text[position] not in "]}":
        if text[start] == "{":
            key, position = decode(text, position)
            position = after_gap(position)
        yield key, position
        position = after_gap(decode(text, position)[1])
