"""The output shown in docs/proofs.md is what `check` prints."""

import re
from pathlib import Path

import pytest
from support.cli import invoke, write

pytest.importorskip("islpy")

PAGE = (Path(__file__).parents[2] / "docs" / "proofs.md").read_text(encoding="utf-8")
EXAMPLES = re.findall(
    r"```relaxscript\n(# (\S+)\n.*?)```\n\n```console\n\$ relaxscript (.*?)\n(.*?)```", PAGE, re.DOTALL
)


def test_every_finding_has_an_example():
    shown = "".join(output for *_, output in EXAMPLES)
    assert [code for code in re.findall(r"^\| \[`([\w-]+)`\]", PAGE, re.MULTILINE) if code not in shown] == []


@pytest.mark.parametrize("script, name, command, output", EXAMPLES, ids=[example[1] for example in EXAMPLES])
def test_the_output_is_real(script, name, command, output, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(name, script)
    assert invoke(*command.split()).stdout == output
