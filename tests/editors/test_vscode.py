import json
import subprocess
import tomllib
import zipfile

import pytest
from support.engines import EXTENSION, ROOT, require_npm_package

MANIFEST = json.loads((EXTENSION / "package.json").read_text())


def test_the_package_holds_the_grammar_and_the_client(tmp_path):
    require_npm_package("@vscode/vsce")
    # Without `prepackage`, which would install the dependencies again.
    command = ["npm", "run", "package", "--ignore-scripts", "--", "--out", tmp_path / "a.vsix"]
    subprocess.run(command, cwd=EXTENSION, stdin=subprocess.DEVNULL, check=True, timeout=300)
    package = zipfile.Path(tmp_path / "a.vsix", "extension/")
    [grammar], [language] = MANIFEST["contributes"]["grammars"], MANIFEST["contributes"]["languages"]
    bundled = (package / grammar["path"].removeprefix("./")).read_bytes()
    assert bundled == (ROOT / "grammar" / "relax.tmLanguage.json").read_bytes()
    assert json.loads(bundled)["scopeName"] == grammar["scopeName"]
    for path in (MANIFEST["main"], language["configuration"], "node_modules/vscode-languageclient/node.js"):
        assert (package / path.removeprefix("./")).exists()
    assert not (package / "node_modules/vscode-textmate/package.json").exists()


def test_the_extension_has_the_version_of_the_project():
    assert MANIFEST["version"] == tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]


def test_the_lock_file_names_no_registry():
    packages = json.loads((EXTENSION / "package-lock.json").read_text())["packages"]
    assert [name for name, package in packages.items() if "resolved" in package] == []


@pytest.mark.parametrize(
    ("documents", "started"),
    [
        ([("python", "file", "print(1)"), ("python", "vscode-notebook-cell", "@R.function")], []),
        ([("python", "file", "@T.prim_func")] * 2, ["lsp --embedded"]),
        ([("relaxscript", "file", "")], ["lsp"]),
    ],
)
def test_a_server_starts_only_for_a_document_that_needs_it(documents, started):
    require_npm_package("vscode-languageclient")
    command = ["node", ROOT / "tests/editors/extension.js", json.dumps(documents)]
    assert json.loads(subprocess.run(command, capture_output=True, check=True).stdout) == started
