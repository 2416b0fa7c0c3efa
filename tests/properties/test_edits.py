"""What an edit of the text does: a changed token makes another module, and a comment does not."""

import re

from hypothesis import given, note
from hypothesis import strategies as st
from support.choices import AWKWARD_STRINGS
from support.properties import PROGRAMS, examples

import relaxscript as rx
from relaxscript.printer import script

STRING = r'"(?:[^"\\\n]|\\.)*"'
TOKEN = re.compile(rf"{STRING}|\d[\d.]*(?:e[-+]?\d+)?|[\w.]+|[-+*/<>=!%]+|[,(\[\n]")
SWAPS = [
    *(("True", "False"), ("+", "-"), ("*", "+"), ("//", "%"), ("<", "<="), (">", ">="), ("==", "!=")),
    *(("and", "or"), ("break", "continue"), ("T.min", "T.max"), ("T.parallel", "T.serial")),
    *(("T.axis.spatial", "T.axis.reduce"), ('"SS"', '"SR"'), ("T.Select", "T.if_then_else")),
    *(("R.add", "R.subtract"), ("R.sum", "R.prod"), ("R.tril", "R.triu"), ("R.zeros_like", "R.ones_like")),
    *(('"float32"', '"float64"'), ('"int32"', '"int64"'), ("T.int32", "T.int64"), ('"nan"', '"inf"')),
]
OTHER = dict(SWAPS) | {b: a for a, b in SWAPS}
VARIABLE = re.compile(r"[xvnm]\d+|[ABXY]")


def changed(match, variables, random):
    """Another token for this place, unless only a name stands here."""
    token, before, after = match[0], match.string[: match.start()], match.string[match.end() :]
    line = before.rpartition("\n")[2] + after.partition("\n")[0]
    if token in OTHER:
        return OTHER[token]
    if token.isdigit():
        return str(int(token) + 1)
    if token[0].isdigit():
        return random.choice([f"-{token}", repr(float(token) * (1 + 2**-52) + 5e-324)])
    if token[0] == '"' and not re.search(r'T\.sblock\(|TypeVar|"""', line):
        return f'"_{token[1:]}'
    # In a signature or a loop's header, a variable may be defined, and another name there changes nothing.
    if VARIABLE.fullmatch(token) and after[0] in ",)[]" and not re.match(r"\s*(for |def |.*,$)", line):
        return random.choice([name for name in variables if name[0] == token[0] or name.isupper()])
    return None


@examples(80)
@given(PROGRAMS, st.randoms(use_true_random=True))
def test_a_change_in_one_place_is_unequal(program, random):
    module = rx.parse(program.text)
    text = script(module, types=False)
    tokens = list(TOKEN.finditer(text))
    variables = [match[0] for match in tokens if VARIABLE.fullmatch(match[0])]
    edits = [(match, new) for match in tokens if (new := changed(match, variables, random))]
    for match, new in random.sample(edits, min(len(edits), 12)):
        try:
            other = rx.parse(text[: match.start()] + new + text[match.end() :])
        except rx.Error:
            continue
        changes = rx.diff(module, other)
        assert bool(changes) != rx.structural_equal(module, other)
        assert all(each.old_span or each.new_span for change in changes for each in change.occurrences)
        # An edit may be lost in rounding, or in a return type that is narrowed again.
        if script(other, types=False) != text:
            note(f"{new} at offset {match.start()} of\n{text}")
            assert not rx.structural_equal(module, other)
            assert not rx.structural_equal(other, module)


def with_comments(text, random, density):
    """The text with comments beside lines, between them at any indentation, and inside brackets."""
    comments = []

    def comment():
        words = random.choice(AWKWARD_STRINGS)
        comments.append(f"# <{len(comments)}> {words if words.isprintable() else ''} x = (".strip())
        return comments[-1]

    def after(match):
        if match[0] not in ",([\n" or random.random() > density:
            return match[0]
        if match[0] == "\n":
            return random.choice(["  {}\n", f"\n{' ' * random.randint(0, 20)}{{}}\n"]).format(comment())
        start = match.string[: match.end()].rpartition("\n")[2]
        code = re.sub(STRING, "", start)
        return (
            f"{match[0]} {comment()}\n"
            if sum(map(code.count, "([{")) > sum(map(code.count, ")]}"))
            else match[0]
        )

    return f"{comment()}\n{TOKEN.sub(after, text)}{comment()}", comments


@examples(100)
@given(PROGRAMS, st.randoms(use_true_random=True), st.sampled_from([0.03, 0.3, 1.0]), st.booleans())
def test_comments_survive_wherever_they_are(program, random, density, types):
    text, comments = with_comments(program.text, random, density)
    note(text)
    module = rx.parse(text)
    printed = script(module, types=types)
    assert [comment for comment in comments if printed.count(f"{comment}\n") != 1] == []
    again = rx.parse(printed)
    assert script(again, types=types) == printed
    rx.assert_structural_equal(again, rx.parse(program.text))
