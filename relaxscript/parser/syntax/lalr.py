"""Runs Lark's LALR parser over the scanner's tokens, and carries on after a syntax error."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from lark import UnexpectedToken
from lark.parsers.lalr_parser_state import ParserState

from relaxscript import limits
from relaxscript.diagnostics import Diagnostic, Error, Source, Span
from relaxscript.parser.syntax import phrases, reductions, tables
from relaxscript.parser.syntax.comments import CommentQueue
from relaxscript.parser.syntax.errors import explain
from relaxscript.parser.syntax.scanner import CLOSERS, Scanner, indent_width, lex
from relaxscript.parser.syntax.tree import Call, Expression, Statement, Token

_END: Any = Token("$END", "", 0, 0)
_LEADING_LINES = re.compile(r"(?:[ \t\f]*+(?:#[^\n]*+)?\n)*+([ \t\f]*+)")
# A line that starts with one of these continues the statement above, whatever its indentation.
_CONTINUATIONS = {*CLOSERS, "_ELSE", "_ELIF"}


class _Parser:
    """One run of Lark's parser. `checked` holds the texts of the phrases that are known to parse.

    It is None for the inside of a phrase that has been checked, where all of them do.
    """

    def __init__(self, rule: str, source: Source, checked: dict[str, str] | None) -> None:
        self.state: Any = ParserState(tables.load().configurations[rule], None)  # type: ignore[arg-type]
        self.scanner = Scanner(source)
        self.checked = checked

    def finish(self, tokens: Iterator[Token], end: int) -> Any:
        """Feed the tokens, which stop at the offset `end`, and return the value of the start rule."""
        feed, phrase_types = self.state.feed_token, phrases.PATTERNS
        for token in tokens:
            if token.type not in phrase_types:
                feed(token)
            elif not self._take_phrase(token):
                # This is nearly always a syntax error, which plain tokens locate exactly.
                return self.finish(self.scanner.tokens(token.start, end, with_phrases=False), end)
        return feed(_END, True)

    def items(self, start: int, end: int) -> list[Expression]:
        self.scanner.brackets.append(Token("LPAR", "(", start - 1, start))
        items: list[Expression] = self.finish(self.scanner.tokens(start, end), end)
        return items

    def _take_phrase(self, token: Token) -> bool:
        checked = self.checked
        try:
            if checked is not None:
                if token.text not in checked:
                    parser = _Parser("phrase", self.scanner.source, checked)
                    token.inside = parser.items(*phrases.inside_extent(token))
                # Sharing one string saves memory, and hashing it again for each later look-up.
                token.text = checked.setdefault(token.text, token.text)
            self.state.feed_token(token)
        except (UnexpectedToken, Error):
            return False
        return True


class _SharingParser(_Parser):
    """Leaves no phrase in the tree. Each is replaced by nodes that are parsed once for each text."""

    def __init__(self, rule: str, source: Source, checked: dict[str, str] | None) -> None:
        super().__init__(rule, source, checked)
        self.parsed: dict[str, tuple[Token, list[Expression]]] = {}

    def _take_phrase(self, token: Token) -> bool:
        try:
            if token.text not in self.parsed:
                start, end = phrases.inside_extent(token)
                inner = _SharingParser("phrase", self.scanner.source, None)
                inner.parsed, begin = self.parsed, phrases.call_extent(token)[0]
                callee = Token("NAME", self.scanner.source.text[begin : start - 1], begin, start - 1)
                self.parsed[token.text] = callee, inner.items(start, end)
            self.state.feed_token(token)
        except (UnexpectedToken, Error):
            return False
        (callee, items), values = self.parsed[token.text], self.state.value_stack
        if token.type == "KEYWORDS_PHRASE":
            *others, values[-1] = items
            values[-2] += others
        else:
            values[-1] = Call(callee, items, *phrases.call_extent(token))
        return True


def parse_items(span: Span) -> list[Expression]:
    """Parse some text, such as a dimension in quotes, as comma-separated items."""
    parser, end = _Parser("phrase", span.source, {}), span.end
    try:
        return parser.items(span.start, end)
    except UnexpectedToken as error:
        token: Any = error.token
        found = Token("RPAR", "", end, end + 1) if token is _END else token
        raise explain(parser.scanner, found, error.expected, end + 1) from None


def phrase_items(source: Source, phrase: Token) -> list[Expression]:
    """The comma-separated items inside a phrase."""
    if hasattr(phrase, "inside"):
        return phrase.inside
    return _Parser("phrase", source, None).items(*phrases.inside_extent(phrase))


def expand_call(source: Source, node: Expression) -> Expression:
    """The call that a CALL_PHRASE or a TYPE_PHRASE stands for. Any other node is returned as it is."""
    if type(node) is not Token or node.type not in ("CALL_PHRASE", "TYPE_PHRASE"):
        return node
    (start, end), bracket = phrases.call_extent(node), phrases.inside_extent(node)[0] - 1
    return Call(
        Token("NAME", source.text[start:bracket], start, bracket), phrase_items(source, node), start, end
    )


def parse_file(
    source: Source, errors: list[Diagnostic], with_phrases: bool = True, shared: bool = False
) -> tuple[list[Statement], CommentQueue]:
    """Parse a text that ends with a newline. A statement with a syntax error becomes `Broken`.

    Without phrases, the tree has a node for everything in the text, and takes longer to make.
    With `shared`, so it has, but repeated phrases share their items, whose offsets are those of the first.
    """
    parser, text = (_SharingParser if shared else _Parser)("start", source, {}), source.text
    scanner = parser.scanner
    leading = _LEADING_LINES.match(text, source.start, source.end)
    assert leading is not None
    # The first line sets the margin, so that a line to the left of it is reported as misaligned.
    scanner.indents[0] = indent_width(leading[1])
    scanner.statement_start = leading.end()
    parser.state.feed_token(Token("_NEWLINE", "", 0, 0))
    position, errors_before = source.start, len(errors)
    while True:
        try:
            tokens = scanner.tokens(position, source.end, with_phrases)
            if position > source.start or "\n" in leading[0]:
                next(tokens, None)  # Drop the line end before the first statement, or after a skipped one.
            return reductions.block(parser.finish(tokens, source.end)), CommentQueue(scanner.comments)
        except UnexpectedToken as error:
            token: Any = None if error.token is _END else error.token
            in_string = token and token.type == "UNKNOWN" and text.startswith(('"""', "'''"), token.start)
            position = source.end - 1 if in_string else _next_statement(scanner)
            errors += explain(scanner, token, error.expected, position).diagnostics
        except Error as error:
            position = _next_statement(scanner)
            errors += error.diagnostics
        if (
            len(errors) - errors_before >= limits.SYNTAX_ERRORS
            or scanner.statement_start >= source.end
            or not _skip(parser.state, scanner, position)
        ):
            return [], CommentQueue([])


def _next_statement(scanner: Scanner) -> int:
    """The end of the line before the next statement that is not inside the current one."""
    text = scanner.source.text
    for newline, first in pairwise(lex(text, scanner.statement_start, scanner.source.end)):
        if newline.type == "_NEWLINE" and first.type not in _CONTINUATIONS:
            indent = newline.text.rpartition("\n")[2]
            if indent_width(indent) <= scanner.indents[-1]:
                return newline.end - len(indent) - 1
    return scanner.source.end - 1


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
