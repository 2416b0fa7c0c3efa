"""What pyproject.toml does not list is missing from the wheel, though it works in a checkout."""

import tomllib
from pathlib import Path

ROOT = Path(__file__).parent.parent
SETUPTOOLS = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["setuptools"]
# Each source file, and the package that it is in.
PACKAGE_OF = {
    path: ".".join([top, *path.parent.relative_to(ROOT / folder).parts])
    for top, folder in SETUPTOOLS["package-dir"].items()
    for path in (ROOT / folder).rglob("[!.]*")
    if path.is_file() and "__pycache__" not in path.parts
}


def test_every_package_is_listed():
    assert sorted(SETUPTOOLS["packages"]) == sorted(set(PACKAGE_OF.values()))


def test_every_data_file_is_listed():
    patterns = SETUPTOOLS["package-data"]
    left_out = [
        path
        for path, package in PACKAGE_OF.items()
        if not any(map(path.match, ["*.py", *patterns.get(package, [])]))
    ]
    assert left_out == []
