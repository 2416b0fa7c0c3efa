"""The pytest plugin. Unless one of its two options is given, it does nothing."""

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    meaning = "also check each script in .rx, .py and .ipynb files, and replay each recorded case"
    group = parser.getgroup("collect")
    group.addoption("--relaxscript", action="store_true", help=meaning)
    group.addoption(
        "--relaxscript-only", action="store_true", help="the same, without importing Python tests"
    )


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("relaxscript") or config.getoption("relaxscript_only"):
        from relaxscript.testing import collection

        config.pluginmanager.register(collection)
