"""The values of number and string tokens."""

import codecs
import re

from relaxscript import limits
from relaxscript.diagnostics import fault

_ESCAPE = re.compile(
    r"""\\(?:[\n\\'"abfnrtv]|[0-3]?[0-7]{1,2}|x\w{0,2}|u\w{0,4}|U\w{0,8}|N\{[^}\n]{0,99}\})"""
)


def number(text: str) -> int | float:
    if len(text) > limits.LITERAL_DIGITS:
        raise limits.exceeded("the length of this number", limits.LITERAL_DIGITS)
    try:
        return int(text, 0) if text[:2].lower() == "0x" or not text.strip("0123456789_oObB") else float(text)
    except ValueError:
        raise fault("syntax", f"`{text}` is not a number") from None


def string(text: str) -> str:
    prefix, inside = string_parts(text)
    return unescaped(inside, prefix)


def string_parts(text: str) -> tuple[str, str]:
    """A string token's prefix in lower case, and the text between its quotes."""
    quoted = text.lstrip("rRuUfF")
    quotes = 3 if quoted.startswith(quoted[0] * 3) else 1
    return text[: len(text) - len(quoted)].lower(), quoted[quotes:-quotes]


def unescaped(inside: str, prefix: str) -> str:
    return inside if "\\" not in inside or "r" in prefix else _ESCAPE.sub(_unescape, inside)


def _unescape(escape: re.Match[str]) -> str:
    if escape[0][1] in "\\\"'":
        return escape[0][1]
    try:
        return codecs.decode(escape[0], "unicode_escape")
    except UnicodeError:
        raise fault("syntax", f"`{escape[0]}` is not an escape sequence") from None
