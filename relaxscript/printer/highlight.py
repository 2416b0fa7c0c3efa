"""Shows a script: highlighted in a terminal and in Jupyter, and plain anywhere else."""

import os
import sys
from importlib import import_module
from typing import Any

from pygments import highlight
from pygments.formatters import HtmlFormatter, Terminal256Formatter
from pygments.style import Style
from pygments.token import Comment, Keyword, Name, Number, String

from relaxscript.printer.lexer import RelaxScriptLexer


class ScriptStyle(Style):  # type: ignore[misc]
    """Mid-tone colours and no background, so that the text is readable in both light and dark themes."""

    styles = {
        Comment: "italic #808080",
        Keyword: "bold #af5fd7",
        Keyword.Constant: "nobold #af8700",
        Keyword.Type: "nobold #d75f00",
        Name.Builtin: "#0087d7",
        Name.Class: "#008787",
        Name.Constant: "#d75f87",
        Name.Decorator: "#af5fd7",
        Name.Function: "bold",
        Name.Namespace: "bold",
        Number: "#af8700",
        String: "#5f8700",
    }


def show(text: str) -> None:
    text = text.removesuffix("\n") + "\n"
    if _in_jupyter():
        html = highlight(
            text, RelaxScriptLexer(), HtmlFormatter(style=ScriptStyle, noclasses=True, nobackground=True)
        )
        import_module("IPython.display").display({"text/html": html, "text/plain": text}, raw=True)
    elif sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb":
        sys.stdout.write(highlight(text, RelaxScriptLexer(), Terminal256Formatter(style=ScriptStyle)))
    else:
        sys.stdout.write(text)


def _in_jupyter() -> bool:
    """Whether this is a notebook. IPython is loaded if it is running, and has no kernel in a terminal."""
    ipython: Any = sys.modules.get("IPython")
    return hasattr(ipython and ipython.get_ipython(), "kernel")
