"""Escapes a user's text, so that no terminal or CI log takes a part of it for a command."""

import re

# GitHub's runner obeys `::name` at the start of a line, and `##[name]` anywhere in one.
_LEADING_COMMAND = re.compile(r"^\s*:(?=:)")


def printable(text: str) -> str:
    """A part of a line, with control characters and the like spelt out."""
    if not text.isprintable():
        text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    return text.replace("##[", "##\\[")


def escaped_line(line: str) -> str:
    return _LEADING_COMMAND.sub(r"\g<0>\\", printable(line))


def escaped_lines(text: str) -> str:
    return "\n".join(escaped_line(line.expandtabs()) for line in re.split(r"\r?\n", text))
