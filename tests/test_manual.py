"""The manual shows real output, and its links hold. `test_guides.py` runs its Python."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from support.cli import invoke, write

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
# A block that starts with such a comment is a file, which the commands below it may use.
FILE_NAME = re.compile(r"# (\w+\.(?:rx|py))\n")
COMMAND = re.compile(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
# The commands of these pages need TVM's dumps, or a model's weights.
NOT_RUN = {"finding-a-broken-pass.md", "language-models.md", "weights.md"}


def name(page):
    return page.relative_to(ROOT).as_posix()


def text(page):
    return page.read_text(encoding="utf-8")


def comparable(output):
    """Times, and the last digits of floats, differ between machines, and with them a table's spacing."""
    return re.sub(r" +", " ", re.sub(r"-?\d+(\.\d+(e[-+]\d+)?|e-\d+)", "FLOAT", output))


def pattern(shown):
    """A line of three dots stands for any lines."""
    return "(?:.*\n)*".join(map(re.escape, re.split(r"(?m)^\.\.\.\n", comparable(shown))))


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```console" in text(page) and page.name not in NOT_RUN], ids=name
)
def test_the_output_shown_is_real(page, tmp_path, monkeypatch):
    if page.name == "proofs.md":
        pytest.importorskip("islpy")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    for language, block in FENCE.findall(text(page)):
        if file := FILE_NAME.match(block):
            write(file[1], block)
        for command, shown in COMMAND.findall(block) if language == "console" else ():
            program, *args = shlex.split(command)
            assert program == "relaxscript"
            output = invoke(*args).output
            assert re.fullmatch(pattern(shown), comparable(output)), f"$ {command}\n{output}"


def test_the_upgrade_in_the_readme_is_real(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ((command, shown),) = COMMAND.findall(dict(FENCE.findall(text(ROOT / "README.md")))["diff"])
    hunk = shown.split("@@\n")[1].splitlines()
    write("model.py", "".join(f"{line[1:]}\n" for line in hunk if line[:1] in ("", " ", "-")))
    assert invoke(*command.split()[1:]).output.replace("\n \n", "\n\n") == shown


def test_the_answers_in_the_readme_are_quoted_from_real_output():
    blocks = [block for page in PAGES for kind, block in FENCE.findall(text(page)) if kind == "console"]
    answers = re.findall(r"^\| .*\? \| .* \| (.*) \|$", text(ROOT / "README.md"), re.MULTILINE)
    assert answers and [answer for answer in answers if answer not in "".join(blocks)] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", text(page)), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """The file and the anchor of each link within the project."""
    prose = re.sub(r"`[^`\n]*`", "", FENCE.sub("", text(page)))
    for target in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_every_link_holds(page):
    broken = [
        f"{path.name}#{anchor}"
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert broken == []


def test_the_contents_list_every_page():
    contents = ROOT / "docs/README.md"
    assert set((ROOT / "docs").glob("*.md")) - {path for path, _ in links(contents)} == {contents}


def test_the_pages_that_the_source_names_exist():
    sources = "".join(map(text, (ROOT / "relaxscript").rglob("*.py")))
    assert [path for path in re.findall(r"docs/[\w/-]+\.md", sources) if not (ROOT / path).exists()] == []
