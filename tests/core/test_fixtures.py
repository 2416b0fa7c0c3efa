"""Plain files: those in errors/ mark each error as `# error: COLUMN CODE: part of the message`."""

import re
from pathlib import Path

import pytest

import relaxscript as rx
from relaxscript.printer import script

FIXTURES = Path(__file__).parents[1] / "fixtures"
CANONICAL = sorted((FIXTURES / "canonical").glob("*.rx"))


@pytest.mark.parametrize("path", sorted((FIXTURES / "errors").glob("*.rx")), ids=lambda path: path.stem)
def test_exactly_the_marked_errors_are_reported(path):
    marks = [
        (number, int(mark[1]), mark[2], mark[3])
        for number, line in enumerate(path.read_text("utf-8").splitlines(), 1)
        if (mark := re.search(r"# error: (\d+) ([\w-]+): (.*)", line))
    ]
    with pytest.raises(rx.Error) as caught:
        rx.load(path)
    found = caught.value.diagnostics
    assert [(d.line, d.column, d.code) for d in found] == [mark[:3] for mark in marks]
    for diagnostic, mark in zip(found, marks, strict=True):
        assert mark[3] in diagnostic.full_message
        assert diagnostic.path == str(path)


@pytest.mark.parametrize("path", CANONICAL, ids=lambda path: path.stem)
def test_canonical_text_is_a_fixed_point(path):
    module = rx.load(path)
    assert module.script() == path.read_text("utf-8")
    assert rx.parse(script(module, types=False)).script() == module.script()


SAVED = {
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "no final newline": str.rstrip,
    "form feed": lambda text: text.replace("\n\n@", "\n\f\n@"),
    "trailing spaces": lambda text: re.sub(r"(?m)(?<=[):])$", "  ", text),
    "continuation": lambda text: text.replace(") = R.", ") = \\\n R."),
    "single quotes": lambda text: re.sub(r'(?<!\\)"(\w+)"', r"'\1'", text),
    "trailing commas": lambda text: text.replace('32")', '32",)'),
}


@pytest.mark.parametrize("how", SAVED)
@pytest.mark.parametrize("path", CANONICAL, ids=lambda path: path.stem)
def test_a_file_as_people_save_it_gives_the_clean_result(path, how, tmp_path):
    text = path.read_text("utf-8")
    (tmp_path / "saved.rx").write_bytes(SAVED[how](text).encode())
    assert rx.load(tmp_path / "saved.rx").script() == text


@pytest.mark.parametrize("indent", ["\t", "  "])
def test_any_indentation_gives_the_clean_result(indent):
    text = (FIXTURES / "canonical" / "values.rx").read_text("utf-8")
    assert rx.parse(text.replace("    ", indent)).script() == text
    assert rx.parse(re.sub(r"(?m)^(?=.)", indent, text)).script() == text


@pytest.mark.parametrize(
    ("data", "line", "code", "cause"),
    [
        (b"", 1, "empty-file", "is empty"),
        (b"# nothing\n", 1, "empty-file", "has no @R.function"),
        (b"\x89PNG\r\n\x1a\n\x00", 1, "encoding", "binary"),
        ("@R.function\n".encode("utf-16"), 1, "encoding", "UTF-16"),
        ("@R.function\n".encode("utf-16-le"), 1, "encoding", "UTF-16"),
        ("#\n# café\n".encode("latin-1"), 2, "encoding", "Latin-1"),
        (b"@R.function\ndef f(x: R.Tensor((2, 3", 2, "syntax", "truncated"),
        (b"@R.function\ndef f(x: R.Tensor):", 2, "syntax", "truncated"),
        (b'metadata = tvm.ir.load_json("""{\n"a": 1', 1, "syntax", "truncated"),
        (b"@R.function\n<<<<<<< HEAD\na\n=======\nb\n>>>>>>> other\n", 2, "merge-conflict", "merge-conflict"),
        (b"@R.function\ndef f(x: R.Tensor):\n\ty = x\n    return y\n", 4, "syntax", "tabs and spaces"),
        (b"x = " + b"(" * 100_000, 1, "limit", "nesting of brackets"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_no_script_gets_one_message_that_names_the_cause(data, line, code, cause, tmp_path):
    (tmp_path / "bad.rx").write_bytes(data)
    with pytest.raises(rx.Error) as caught:
        rx.load(tmp_path / "bad.rx")
    (found,) = caught.value.diagnostics
    assert (found.line, found.code) == (line, code)
    assert cause in found.full_message
