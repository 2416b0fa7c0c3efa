"""Mutations of real programs, and what must hold for any text at all."""

import re
from pathlib import Path

import numpy as np

import relaxscript as rx
from relaxscript.ir import const, metadata
from relaxscript.printer import script

ROOT = Path(__file__).parents[2]
_TOKEN = re.compile(r'"[^"\n]*"|[\w.]+|\s+|.')
_VALUES = [
    *("None", "True", "0", "-1", "1.5", "1e999", "2**63", "-2**63", 'float("nan")', '""', '"n"', '"é\\\\"'),
    *(
        "()",
        "[]",
        "{}",
        "(1,)",
        "[[1]]",
        '{"a": 1}',
        "x",
        "x[0]",
        "(x, x)",
        "*x",
        "1:2",
        "not 1",
        "lambda i: i",
    ),
    *("cls", "Module", "metadata", 'metadata["ir.GenericConst"][0]', "I.meta_var(1)", 'TypeVar("q")'),
    *(
        "R.Tensor",
        "R.Any",
        "R.add",
        "R.tuple()",
        "R.shape([1])",
        "R.const(1)",
        'R.str("a")',
        "R.null_value()",
    ),
    *('R.ExternFunc("f")', 'R.dtype("int8")', "R.Prim(value=1)", "I.vdevice()", "R.cpu()", 'T.target("a")'),
    *(
        "T.int64",
        "T.int64()",
        "T.float32(1)",
        "T.bool(True)",
        "T.handle",
        "T.Buffer((1,))",
        "T.Ramp(0, 1, 2)",
    ),
]
_OPERATORS = [" + ", " * ", " < ", " // ", " and ", ", ", " if 1 else "]


def seeds():
    paths = sorted([*ROOT.glob("tests/**/*.rx"), *ROOT.glob("examples/*.rx")])
    return [*(path.read_text("utf-8") for path in paths), with_metadata(metadata_json())]


def metadata_json():
    return metadata.encode([const(np.arange(70, dtype="int8").reshape(7, 10))])


def with_metadata(block):
    body = '@R.function\ndef main():\n    return metadata["ir.GenericConst"][0]\n'
    return f"metadata = tvm.ir.load_json({block!r})\n{body}"


def mutate(text, other, random):
    """The text with one to three changes, some of them borrowed from another program."""
    for _ in range(random.choice([1, 1, 1, 2, 3])):
        text = _change_line(text, random) if random.random() < 0.2 else _change_token(text, other, random)
    return text


def _change_token(text, other, random):
    tokens = _TOKEN.findall(text) or [""]
    words = [index for index, token in enumerate(tokens) if re.match(r'[\w"]', token)] or [0]
    index = random.choice(words) if random.random() < 0.8 else random.randrange(len(tokens))
    value, borrowed = random.choice(_VALUES), random.choice(_TOKEN.findall(other))
    grown = tokens[index] + random.choice(_OPERATORS) + value
    own = tokens[random.choice(words)]
    tokens[index] = random.choice(
        [value, value, value, own, own, borrowed, tokens[index] + borrowed, grown, ""]
    )
    return "".join(tokens[: index + 1] if random.random() < 0.02 else tokens)


def _change_line(text, random):
    lines = text.split("\n")
    index = random.randrange(len(lines))
    line, indent = lines[index], re.match(" *", lines[index])[0]
    statement = random.choice(["x = ", "x: R.Any = ", "", "x, y = ", "return "]) + random.choice(_VALUES)
    choices = [
        [],
        [f"{line}  # note"],
        [indent + statement, line],
        [indent + random.choice(lines).strip(), line],
    ]
    lines[index : index + 1] = random.choice(choices)
    return "\n".join(lines)


def check(text):
    """Whether the text is a program. It must give located errors, or else survive a round trip."""
    try:
        module = rx.parse(text)
    except rx.Error as error:
        assert error.diagnostics and all(found.span for found in error.diagnostics) and str(error)
        return False
    printed = module.script()
    again = rx.parse(printed)
    rx.assert_structural_equal(module, again)
    assert again.script() == printed, "printing is not a fixed point"
    assert rx.structural_hash(module) == rx.structural_hash(again), "equal modules hash differently"
    rx.assert_structural_equal(module, rx.parse(script(module, types=False)))
    return True
