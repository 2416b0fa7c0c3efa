"""The pytest plugin. Without `--relaxscript` it adds that option and nothing else."""

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    meaning = "collect each .rx file as a round-trip test, and each recorded case as a test of values"
    parser.getgroup("collect").addoption("--relaxscript", action="store_true", help=meaning)


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("relaxscript"):
        from relaxscript.testing import collection

        config.pluginmanager.register(collection)
