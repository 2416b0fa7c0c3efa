import pytest
from rich.cells import cell_len

from relaxscript.cli.render.snippets import Mark, snippet
from relaxscript.diagnostics import Source, Span


def rendered(text, marked, width=60, message=""):
    start = text.index(marked)
    mark = Mark(Span(Source(text + "\n", "a.rx"), start, start + len(marked)), message)
    lines = snippet([mark], [], width)[2:]
    return ["".join(piece if isinstance(piece, str) else piece[0] for piece in line) for line in lines]


@pytest.mark.parametrize("after", ["", " tail", " " + "z" * 100_000, " " + "語" * 99])
@pytest.mark.parametrize(
    "before", ["", "\t\ta\t", "日本語 ", "e\u0301 ", "\x1b[0m\x0c", "a" * 100_000, "語" * 99]
)
def test_the_underline_is_below_its_text_and_the_line_fits(before, after):
    shown, underline = rendered(f"{before}HERE{after}", "HERE")
    assert underline == "  | " + " " * (cell_len(shown[: shown.index("HERE")]) - 4) + "^^^^"
    assert cell_len(shown) <= 60 and shown.isprintable()
    assert shown.startswith("1 | ...") == (len(before) > 50)
    assert shown.endswith("...") == (len(after) > 50)


def test_a_span_wider_than_the_window_is_cut():
    assert rendered("a = " + "b" * 1000, "b" * 1000, 40) == [f"1 | a = {'b' * 29}...", f"  |     {'^' * 29}"]


def test_a_span_of_many_lines_shows_its_first():
    text = "f(a,\n  b,\n  c,\n  d)"
    assert rendered(text, text) == ["1 | f(a,", "  | ^^^^", "2 |   b,", "  |   ^^", "3 |   c,", "  |   ^^"]


def test_the_end_of_a_line_can_be_marked():
    assert rendered("f(\nb", "\n") == ["1 | f(", "  |   ^"]


def test_a_label_that_does_not_fit_beside_goes_below():
    lines = rendered("a" * 30 + "B", "B", 40, "a label of some length")
    assert lines[1:] == [f"  | {' ' * 30}^", f"  | {' ' * 14}a label of some length"]
