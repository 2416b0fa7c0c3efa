"""The messages for syntax errors, which name the cause where the text shows one."""

import re
import unicodedata
from collections.abc import Collection

from relaxscript.diagnostics import Error, Span, fault
from relaxscript.parser.syntax.scanner import Scanner
from relaxscript.parser.syntax.tree import Token

_CLOSER_OF = {"(": ")", "[": "]", "{": "}"}
_WANTED = {
    "_INDENT": "an indented block", "COLON": "`:`", "COMMA": "`,`", "RPAR": "`)`", "RSQB": "`]`",
    "RBRACE": "`}`", "EQUAL": "`=`", "_IN": "`in`", "_NEWLINE": "the end of the line",
}  # fmt: skip
_FOUND = {
    "_NEWLINE": "the end of the line", "_DEDENT": "the end of the block", "_INDENT": "an indented line",
}  # fmt: skip
_PYTHON_ONLY = re.compile(
    r"(try|except|finally|raise|del|global|nonlocal|yield|async|await|match)\b(?!\s*[=:.,(]\s*\S)"
)
_CONFLICT = re.compile(r"<{7}|={7}$|>{7}")


def explain(scanner: Scanner, token: Token | None, expected: Collection[str], resume: int) -> Error:
    """`token` is None at the end of the file; `resume` is where the next statement seems to start."""
    source = scanner.source
    whole = "file" if source.end == len(source.text) else "script"
    if scanner.brackets and (token is None or token.start > resume):
        opener = next((b for b in reversed(scanner.brackets) if b.start <= resume), scanner.brackets[0])
        cut = f"the {whole} ends here, so it may be truncated" if token is None else None
        message = f"`{opener.text}` is never closed: expected `{_CLOSER_OF[opener.text]}`"
        return fault("syntax", message, scanner.span(opener), help=cut)
    if token is None or token.start >= source.end:
        end = source.start + len(source.script.rstrip())
        message = f"expected {_wanted(scanner, expected)}, found the end of the {whole}"
        return fault("syntax", message, Span(source, max(end - 1, 0), end), help="it may be truncated")
    span = scanner.span(token)
    line = source.lines[source.position(token.start)[0] - 1].strip()
    if _CONFLICT.match(line):
        return fault("merge-conflict", "this line is a merge-conflict mark", span)
    if construct := _python_construct(scanner, token, line):
        return fault(
            "unsupported", f"{construct} is Python that computes the program, which is never run", span
        )
    if token.type == "UNKNOWN":
        if token.text in "\"'":
            cut = "the file may be truncated" if source.text.startswith(token.text * 3, token.start) else None
            return fault("syntax", "this string is never closed", span, help=cut)
        if token.text == ";":
            return fault(
                "syntax", "expected the end of the line, found `;`", span, help="give each statement a line"
            )
        name = unicodedata.name(token.text, "a control character").lower()
        return fault("syntax", f"unexpected character U+{ord(token.text):04X} ({name})", span)
    if token.type == "_INDENT":
        return fault("syntax", "this line is indented, but no block starts before it", span)
    found = _FOUND.get(token.type) or f"`{token.text[:30].splitlines()[0] if token.text.strip() else ''}`"
    if token.end == token.start:
        span = Span(source, token.start, token.start + 1)
    return fault("syntax", f"expected {_wanted(scanner, expected)}, found {found}", span)


def _python_construct(scanner: Scanner, token: Token, line: str) -> str | None:
    if token.type == "_FOR" and scanner.brackets:
        return "a comprehension with several loops"
    word = _PYTHON_ONLY.match(line)
    return f"`{word[1]}`" if word else None


def _wanted(scanner: Scanner, expected: Collection[str]) -> str:
    if "NUMBER" in expected:
        return "a statement" if "_DEF" in expected else "a value"
    if "NAME" in expected:
        return "a name"
    if "INFIX" in expected:
        # After a complete value, LALR tables list every token that may follow a value anywhere.
        if scanner.brackets:
            return f"`,` or `{_CLOSER_OF[scanner.brackets[-1].text]}`"
        start = scanner.statement_start
        header = re.match(r"(def|class|with|for|while|if|elif)\b", scanner.source.text[start : start + 6])
        return "`:`" if header else "the end of the line"
    return " or ".join(text for kind, text in _WANTED.items() if kind in expected) or "something else"
