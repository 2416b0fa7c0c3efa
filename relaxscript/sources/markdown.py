"""Finds the scripts in Markdown's fenced code."""

from relaxscript.diagnostics import Source
from relaxscript.sources.outline import new_root
from relaxscript.sources.python import Finder

_CODE = {"", "python", "python3", "py", "ipython", "ipython3", "relaxscript", "rx", "tvmscript", "code-cell"}
# Dumps are often pasted as plain text.
_CODE |= {"text", "txt", "plain", "plaintext", "none", "output", "log", "console"}


def search(finder: Finder, document: Source) -> None:
    """The blocks share one Python scope, as a notebook's cells do. Blocks in other languages are skipped."""
    from markdown_it import MarkdownIt

    lines, starts = document.lines, document.line_starts
    blanked, blocks = list(lines), []
    # Without the rules for indented code and HTML, fences are found in admonitions and `<details>` too.
    for token in MarkdownIt("commonmark").disable(["inline", "html_block", "code"]).parse(document.text):
        language = next(iter(token.info.lower().replace(",", " ").split()), "").strip("{.}")
        if token.type != "fence" or not token.map or language not in _CODE:
            continue
        first, code = token.map[0] + 1, token.content.split("\n")[:-1]
        for number, line in enumerate(code, first):
            if lines[number].lstrip().startswith(">"):
                blanked[number] = line.lstrip().rjust(len(lines[number]))
        blocks.append((starts[first], starts[first + len(code)]))
    source = Source("\n".join(blanked), document.path, shown=document.text)
    root = new_root(source)
    for start, end in blocks:
        finder.search(root, source, start, end)
