"""Runs Lark's LALR parser over the scanner's tokens, and carries on after a syntax error."""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from lark import Lark, UnexpectedToken
from lark import Token as LarkToken
from lark.lexer import Lexer

import relaxscript.grammar
from relaxscript import limits
from relaxscript.diagnostics import Diagnostic, Error, Source
from relaxscript.parser import reductions
from relaxscript.parser.comments import CommentQueue
from relaxscript.parser.scanner import Scanner, Terminals, indent_width
from relaxscript.parser.syntax import Expression, Statement, Token
from relaxscript.parser.syntax_errors import explain

STARTS = ["file", "phrase"]
_END = LarkToken("$END", "")
_LEADING_LINES = re.compile(r"(?:[ \t\f]*+(?:#[^\n]*+)?\n)*+([ \t\f]*+)")
_CODE_LINE = re.compile(r"\n([ \t\f]*+)(?![#\n)\]}]|else\b|elif\b)")


class _FedByScanner(Lexer):
    """Tokens are fed to the parser one by one, so Lark need not compile a lexer of its own."""

    def __init__(self, configuration: Any) -> None: ...

    def lex(self, *state: Any) -> Iterator[Any]:
        return iter(())


def grammar_text() -> str:
    return Path(relaxscript.grammar.__file__).with_name("relax.lark").read_text("utf-8")


@cache
def _load() -> tuple[Lark, Terminals]:
    options: dict[str, Any] = {
        "keep_all_tokens": True,
        "maybe_placeholders": False,
        "transformer": reductions,
    }
    lark = Lark(grammar_text(), parser="lalr", lexer=_FedByScanner, start=STARTS, **options)
    return lark, Terminals(lark.terminals)


def parse_phrase(source: Source, start: int, end: int) -> list[Expression]:
    """The comma-separated items in a part of the source."""
    lark, terminals = _load()
    scanner = Scanner(terminals, source)
    scanner.brackets.append(Token("LPAR", "(", start - 1, start))
    state: Any = lark.parse_interactive("", "phrase").parser_state
    token = None
    try:
        for token in scanner.tokens(start, end):
            state.feed_token(token)
        token = Token("RPAR", source.text[end : end + 1], end, end + 1)
        items: list[Expression] = state.feed_token(_END, True)
    except UnexpectedToken as error:
        raise explain(scanner, token, error.expected, end + 1) from None
    return items


def parse_file(source: Source, errors: list[Diagnostic]) -> tuple[list[Statement], CommentQueue]:
    """The statements of a text that ends with a newline. One with a syntax error is `Broken`."""
    lark, terminals = _load()
    scanner = Scanner(terminals, source)
    state: Any = lark.parse_interactive("", "file").parser_state
    feed, text = state.feed_token, source.text
    leading = _LEADING_LINES.match(text)
    assert leading is not None
    # A script that was cut out of a Python file may be indented as a whole.
    scanner.indents[0] = indent_width(leading[1])
    scanner.statement_start = leading.end()
    position = 0
    while True:
        token = None
        try:
            tokens = scanner.tokens(position, len(text))
            if position or "\n" in leading[0]:
                next(tokens, None)  # The end of a line that the parser has not seen.
            for token in tokens:
                feed(token)
            token = None
            return reductions.block(feed(_END, True)), CommentQueue(scanner.comments)
        except UnexpectedToken as error:
            position = _next_statement(scanner)
            errors += explain(scanner, token, error.expected, position).diagnostics
        except Error as error:
            position = _next_statement(scanner)
            errors += error.diagnostics
        if (
            len(errors) >= limits.SYNTAX_ERRORS
            or scanner.statement_start >= len(text)
            or not _skip(state, scanner, position)
        ):
            return [], CommentQueue([])


def _next_statement(scanner: Scanner) -> int:
    """The end of the line before the next statement that is not inside the current one."""
    text = scanner.source.text
    for line in _CODE_LINE.finditer(text, scanner.statement_start):
        if indent_width(line[1]) <= scanner.indents[-1]:
            return line.start()
    return len(text) - 1


def _skip(state: Any, scanner: Scanner, end: int) -> bool:
    """Drop what the parser holds of the current statement, and give it a broken one instead."""
    scanner.brackets.clear()
    actions = state.parse_conf.states
    while "BROKEN" not in actions[state.state_stack[-1]]:
        del state.state_stack[-1], state.value_stack[-1]
    try:
        state.feed_token(Token("BROKEN", "", scanner.statement_start, end))
    except UnexpectedToken:
        return False
    return True
