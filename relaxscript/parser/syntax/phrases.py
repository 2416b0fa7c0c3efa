"""Phrases: runs of tokens that dumps repeat thousands of times, and that are therefore scanned as one.

The patterns only propose a phrase. The parser takes it if its inside parses and the grammar allows it in
that place, and otherwise goes on token by token. So they change the speed, and never what is accepted.
"""

from relaxscript.parser.syntax.tree import Token


def _balanced(depth: int) -> str:
    """A pattern for text on one line, without comments, whose parentheses nest up to `depth` deep."""
    nested = rf"|\({_balanced(depth - 1)}\)" if depth else ""
    return rf"""(?:[^()\n#"'\\]{{1,80}}+|"[^"\n\\]{{0,99}}+"{nested}){{0,50}}+"""


_INSIDE = _balanced(3)
PATTERNS = {
    "CALL_PHRASE": rf"[RT]\.(?:Tensor|Tuple|Buffer|Shape|shape|int64|float32|float16)\({_INSIDE}\)",
    "TYPE_PHRASE": rf": R\.(?:Tensor|Tuple)\({_INSIDE}\) =(?!=)",
    "KEYWORDS_PHRASE": rf", \w+=(?!=){_INSIDE}(?=\))",
}


def call_extent(phrase: Token) -> tuple[int, int]:
    """The offsets of the call in a CALL_PHRASE, or in a TYPE_PHRASE without its `: ` and ` =`."""
    margin = 2 if phrase.type == "TYPE_PHRASE" else 0
    return phrase.start + margin, phrase.end - margin


def inside_extent(phrase: Token) -> tuple[int, int]:
    """The offsets of the comma-separated items in a phrase."""
    if phrase.type == "KEYWORDS_PHRASE":
        return phrase.start + 1, phrase.end
    return phrase.start + phrase.text.index("(") + 1, call_extent(phrase)[1] - 1
