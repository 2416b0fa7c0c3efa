"""docs/proofs.md shows every finding. tests/test_manual.py checks that its output is real."""

import re


def test_every_finding_has_an_example(pytestconfig):
    page = (pytestconfig.rootpath / "docs/proofs.md").read_text("utf-8")
    shown = "".join(re.findall(r"```console\n(.*?)```", page, re.DOTALL))
    codes = re.findall(r"^\| \[`([\w-]+)`\]", page, re.MULTILINE)
    assert codes and [code for code in codes if code not in shown] == []
