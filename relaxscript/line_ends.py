"""Scripts are read and printed with `\\n` line ends. These convert from, and back to, a file's own."""

import re


def normalised(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def restored(text: str, original: str) -> str:
    """The text with the line end that the first line of `original` has."""
    line_end = re.search(r"\r\n?|\n", original)
    return text.replace("\n", line_end[0]) if line_end else text
