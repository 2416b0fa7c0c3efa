"""Programs that some tests need, and that .ci/install-test-tools installs."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
EXTENSION = ROOT / "editors" / "vscode"


def require(found, what):
    """Skip the test on a machine without `what`; in CI, that is a failure."""
    if not found:
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop(f"{what} is not installed: run .ci/install-test-tools")


def require_npm_package(name):
    require(shutil.which("node") and (EXTENSION / "node_modules" / name).is_dir(), name)
