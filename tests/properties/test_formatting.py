"""However a script is laid out, `fmt` loses no name, literal or comment. Python's tokenizer is the judge."""

import ast
import io
import re
import tokenize
from collections import defaultdict

from hypothesis import given, note
from hypothesis import strategies as st
from support.properties import PROGRAMS, examples

import relaxscript as rx
from relaxscript import format_script
from relaxscript.printer import script

COMMENTS = [
    "#",
    "#tight",
    '# it\'s "quoted" (',
    "# ends with \\",
    "# é\u2028#",
    "# relaxscript: ignore[race]",
]
SWITCHES = ["# fmt: off", "# fmt: on", "# fmt: skip"]


def tokens(text):
    return list(tokenize.generate_tokens(io.StringIO(text, newline=None).readline))


def words(text):
    kinds = tokenize.NAME, tokenize.NUMBER, tokenize.STRING, tokenize.COMMENT
    return [token.string.rstrip() for token in tokens(text) if token.type in kinds]


def neighbours(text):
    """For each comment, the code that it would silence: that beside it, or else that on the next line."""
    code, rows = defaultdict(str), []
    for token in tokens(text):
        if token.type == tokenize.COMMENT:
            rows.append(token.start[0])
        else:
            code[token.start[0]] += token.string.strip()
    return [code[row] or code[row + 1] for row in rows]


def untidy(text, random, comments):
    """The same tokens, with any spaces, indentation, line breaks, blank lines and comments between them."""

    def blank():
        return random.choice(["", "", " ", "  ", "\t"])

    def line_end():
        ends = random.choice([1, 1, 1, 2, 4])
        return "".join(blank() + random.choice([""] * 12 + comments) + "\n" for _ in range(ends))

    pieces, indents, depth, previous = [], [""], 0, None
    unit = random.choice([" ", "  ", "    ", "\t"])
    for token in tokens(text):
        if token.type == tokenize.INDENT:
            indents.append(indents[-1] + unit)
        elif token.type == tokenize.DEDENT:
            indents.pop()
        elif token.type == tokenize.NEWLINE:
            pieces.append(line_end())
            previous = None
        elif token.type not in (tokenize.NL, tokenize.COMMENT, tokenize.ENDMARKER):
            if previous is None:
                pieces.append(indents[-1])
            elif "." in (previous.string, token.string):
                pass
            elif random.random() < 0.02:
                pieces.append((line_end() if depth else " \\\n") + blank())
            else:
                pieces.append(blank() or " " * (tokenize.OP not in (previous.type, token.type)))
            pieces.append(token.string)
            depth += (token.string in "([{") - (token.string in ")]}")
            previous = token
    return "".join(pieces).replace("\n", random.choice(["\n", "\r\n"]))


@examples(120)
@given(PROGRAMS, st.randoms(use_true_random=True), st.sampled_from([COMMENTS, COMMENTS + SWITCHES]))
def test_nothing_is_lost(program, random, comments):
    before = untidy(format_script(program.text), random, comments)
    note(before)
    after = format_script(before)
    assert words(after) == words(before)
    assert ast.dump(ast.parse(after)) == ast.dump(ast.parse(before))
    assert neighbours(after) == neighbours(before)
    assert format_script(after) == after


@examples(60)
@given(PROGRAMS, st.randoms(use_true_random=True))
def test_spaces_do_not_matter(program, random):
    text = script(rx.parse(program.text))
    spaced = "".join(
        line if '"' in line else re.sub(r"(?<=\S) ", lambda _: " " * random.randint(1, 3), line)
        for line in text.splitlines(keepends=True)
    )
    assert format_script(spaced) == text


@examples(80)
@given(PROGRAMS)
def test_canonical_text_stays(program):
    module = rx.parse(program.text)
    typed, bare = script(module), script(module, types=False)
    assert format_script(typed) == typed
    assert format_script(typed + "\n") == typed
    assert format_script(bare) == bare
    assert format_script(typed, types=False) == bare
