"""Finds the scripts in a Jupyter notebook's code cells, and in what they printed."""

import json
import re
from collections.abc import Iterator
from typing import Any

from relaxscript.diagnostics import Cell, Source, Span, fault, whole_file
from relaxscript.parser import source_of
from relaxscript.sources import logs
from relaxscript.sources.outline import new_root
from relaxscript.sources.python import Finder, may_hold_script

_TAG = re.compile(r"<[^<>]*>")


def search(finder: Finder, notebook: Source) -> None:
    root = new_root(notebook)
    for number, code, printed in _cells(notebook):
        source = source_of(code, notebook.path, Cell(number))
        finder.search(root, source, 0, len(source.text))
        if may_hold_script(printed):
            logs.search(finder, source_of(printed, notebook.path, Cell(number, output=True)))


def _cells(notebook: Source) -> list[tuple[int, str, str]]:
    """Each code cell's number, code and output."""
    try:
        return [
            (number, "".join(cell["source"]), "".join(_printed(cell.get("outputs", ()))))
            for number, cell in enumerate(json.loads(notebook.text)["cells"], 1)
            if cell["cell_type"] == "code"
        ]
    except json.JSONDecodeError as error:
        at = min(error.pos, len(notebook.text) - 1)
        message = f"the notebook is not valid JSON: {error.msg.lower().removesuffix(' at')}"
        raise fault("bad-notebook", message, Span(notebook, at, at + 1)) from None
    except (AttributeError, KeyError, TypeError, ValueError, RecursionError):
        message = "the file is not a notebook in Jupyter's format 4"
        raise fault("bad-notebook", message, whole_file(notebook.path)) from None


def _printed(outputs: Any) -> Iterator[str]:
    """The text of each output. `mod.show()` gives HTML, and one `print` may span several outputs."""
    for output in outputs:
        data = output.get("data", {})
        if "text" in output:
            yield logs.without_colours("".join(output["text"]))
        elif may_hold_script(plain := "".join(data.get("text/plain", ""))):
            yield logs.without_colours(plain) + "\n"
        elif "text/html" in data:
            import html

            yield html.unescape(_TAG.sub("", "".join(data["text/html"]))) + "\n"
