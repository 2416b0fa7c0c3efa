"""The sizes past which input is refused. docs/limits.md states them for users."""

from relaxscript.diagnostics import Error, Span, fault

FILE_CHARACTERS = 256 * 2**20
BRACKET_DEPTH = 60
# As deep as Python, and therefore TVM, reads.
INDENT_DEPTH = 99
BRANCH_DEPTH = 60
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
MACRO_DEPTH = 32
EXPANDED_CHARACTERS = 2_000_000
WEIGHT_HEADER_BYTES = 100_000_000
WEIGHT_TENSORS = 1_000_000
# Past these, `check` leaves a question about a kernel open. The input is not refused.
SOLVER_VARIABLES = 80
SOLVER_STEPS_A_QUESTION = 250_000
SOLVER_QUESTIONS_A_KERNEL = 3_000
SOLVER_QUESTIONS_A_MODULE = 60_000
ACCESS_PAIRS_A_KERNEL = 60_000
PROOFS_A_KERNEL = 16


def exceeded(what: str, limit: int, span: Span | None = None) -> Error:
    return fault("limit", f"{what} is past the limit of {limit:,}", span)
