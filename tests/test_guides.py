"""Runs the manual. A page's `python` blocks share a namespace; its `relaxscript` blocks must parse."""

import re
import shutil
from pathlib import Path
from textwrap import dedent
from types import SimpleNamespace

import numpy as np
import pytest

import relaxscript as rx

ROOT = Path(__file__).parents[1]
FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
TORCH_TENSOR = SimpleNamespace(numpy=lambda: np.ones(2), detach=lambda: TORCH_TENSOR)
# What a page expects its reader to have already.
GIVEN = {"ci.md": {"np": np, "x": TORCH_TENSOR, "torch_model": lambda x: x}}


def blocks(page):
    """Each block's language, and its text after enough empty lines to keep the page's line numbers."""
    text = page.read_text(encoding="utf-8")
    return [
        (found[2], "\n" * text.count("\n", 0, found.start(3)) + dedent(found[3]))
        for found in FENCE.finditer(text)
        if found[2] in ("python", "relaxscript")
    ]


PAGES = [page for page in sorted((ROOT / "docs").glob("*.md")) if blocks(page)]


def test_the_guides_have_code():
    assert {"building.md", "nn.md", "named-axes.md"} <= {page.name for page in PAGES}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_of_a_page_runs(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__", **GIVEN.get(page.name, {})}
    for language, text in blocks(page):
        if language == "python":
            exec(compile(text, str(page), "exec"), namespace)
        else:
            rx.parse(text, str(page))
    for name, test in list(namespace.items()):
        if name.startswith("test_"):
            test()


def test_the_architecture_page_names_every_package_and_no_missing_file():
    text, package = (ROOT / "docs/architecture.md").read_text(encoding="utf-8"), ROOT / "relaxscript"
    names = {path.stem for path in package.iterdir() if path.name[0] != "_" and path.suffix in ("", ".py")}
    assert [name for name in names if f"`{name}`" not in text and f"`{name}/`" not in text] == []
    paths = [path.as_posix() for top in (package, ROOT / "tests") for path in top.rglob("*.py")]
    files = re.findall(r"`([\w/]+\.py)`", text)
    assert [file for file in files if not any(path.endswith(f"/{file}") for path in paths)] == []
