"""Runs Lark's LALR parser over the scanner's tokens, and carries on after a syntax error."""

import re
from functools import cache
from typing import Any

from lark import Token as LarkToken
from lark import UnexpectedToken
from lark.parsers.lalr_parser_state import ParseConf, ParserState

from relaxscript import limits
from relaxscript.diagnostics import Diagnostic, Error, Source
from relaxscript.parser.syntax import reductions, tables
from relaxscript.parser.syntax.comments import CommentQueue
from relaxscript.parser.syntax.errors import explain
from relaxscript.parser.syntax.scanner import Scanner, Terminals, indent_width
from relaxscript.parser.syntax.tree import Expression, Statement, Token

_END = LarkToken("$END", "")
_LEADING_LINES = re.compile(r"(?:[ \t\f]*+(?:#[^\n]*+)?\n)*+([ \t\f]*+)")
_CODE_LINE = re.compile(r"\n([ \t\f]*+)(?![#\n)\]}]|else\b|elif\b)")


@cache
def _load() -> tuple[dict[str, ParseConf[int]], Terminals]:
    configurations, patterns = tables.load()
    return configurations, Terminals(patterns)


def _start(rule: str, source: Source) -> tuple[Any, Scanner]:
    """Lark's parser, to be fed token by token, and the scanner that makes the tokens."""
    configurations, terminals = _load()
    return ParserState(configurations[rule], None), Scanner(terminals, source)  # type: ignore[arg-type]


def parse_phrase(source: Source, start: int, end: int) -> list[Expression]:
    """The comma-separated items in a part of the source."""
    state, scanner = _start("phrase", source)
    scanner.brackets.append(Token("LPAR", "(", start - 1, start))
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
    state, scanner = _start("file", source)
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
            in_string = token and token.type == "UNKNOWN" and text.startswith(('"""', "'''"), token.start)
            position = len(text) - 1 if in_string else _next_statement(scanner)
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
