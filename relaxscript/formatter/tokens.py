"""Proves that a new layout is the same program without parsing it again, by comparing the tokens."""

from relaxscript.diagnostics import Error, Source
from relaxscript.parser.syntax.scanner import Scanner
from relaxscript.testing.round_trip import lost_comment


def has_same_tokens(old: Source, new: Source) -> bool:
    """Whether the texts differ only in spacing, and lose no comment. False also where that is not certain."""
    try:
        return _tokens(old) == _tokens(new) and not lost_comment(old, new)
    except Error:
        return False


def _tokens(source: Source) -> list[str]:
    """The tokens with the nesting of blocks, but without the comma that may end a function's parameters."""
    scanner, found, in_signature = Scanner(source), list[str](), False
    for token in scanner.tokens(source.start, source.end):
        kind = token.type
        if kind == "_DEF":
            in_signature = True
        elif in_signature and kind == "RPAR" and len(scanner.brackets) == 1:
            in_signature = False
            if found[-1] == ",":
                found.pop()
        found.append(f"<{kind}>" if kind in ("_NEWLINE", "_INDENT", "_DEDENT") else token.text)
    return found
