"""The sizes past which input is refused. docs/limits.md states them for users."""

from relaxscript.diagnostics import Error, Span, fault

FILE_CHARACTERS = 256 * 2**20
BRACKET_DEPTH = 60
INDENT_DEPTH = 60
KERNEL_DEPTH = 100
RANK = 64
TYPE_DEPTH = 40
TYPE_NODES = 1_000_000
NAMED_VALUE_PARTS = 100_000
LITERAL_DIGITS = 400
EXPRESSION_DEPTH = 150
EXPRESSION_NODES = 20_000
POLYNOMIAL_TERMS = 1_000
CALL_DEPTH = 10_000
SYNTAX_ERRORS = 50


def exceeded(what: str, limit: int, span: Span | None = None) -> Error:
    return fault("limit", f"{what} is past the limit of {limit:,}", span)
