"""What `pytest --relaxscript` collects: `mlp.rx::round_trip`, `mlp.rx::kernels`, and `mlp.rx::case[main]`."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import pytest

from relaxscript.analysis.proofs import check
from relaxscript.diagnostics import Error
from relaxscript.parser import load
from relaxscript.testing import assert_round_trip
from relaxscript.testing.case_names import SUFFIX, cases_of, script_and_name


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.suffix.lower() == ".rx" and not file_path.name.startswith("."):
        return Script.from_parent(parent, path=file_path)
    if file_path.name.endswith(SUFFIX):
        script = Path(script_and_name(str(file_path))[0])
        # A case whose script is gone must fail, not vanish.
        if script.suffix.lower() != ".rx" or not script.is_file() or parent.session.isinitpath(file_path):
            return LoneCase.from_parent(parent, path=file_path)
    return None


class Script(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        yield Check.from_parent(self, name="round_trip", test=partial(assert_round_trip, self.path))
        with suppress(OSError):  # The round trip reports a file that cannot be read.
            if b"prim_func" in self.path.read_bytes():
                yield Check.from_parent(self, name="kernels", test=partial(_check, self.path))
        yield from (_case_item(self, case) for case in cases_of(str(self.path)))


class LoneCase(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        yield _case_item(self, str(self.path))


class Check(pytest.Item):
    def __init__(self, *, test: Callable[[], object], **node: Any) -> None:
        super().__init__(**node)
        self.test = test
        # Plugins such as pytest-lsp fail on an item that has no fixtures to look through.
        self.funcargs: dict[str, object] = {}

    def runtest(self) -> None:
        self.test()

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        """The fault is in the script, so a Python traceback would only hide it."""
        if not isinstance(excinfo.value, AssertionError | Error | OSError):
            return super().repr_failure(excinfo, style)
        from relaxscript.escaping import harmless_lines

        return harmless_lines(str(excinfo.value))

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"{self.path.name}::{self.name}"


def _check(path: Path) -> None:
    if errors := [found for found in check(load(path)) if found.severity == "error"]:
        raise Error(errors)


def _case_item(parent: pytest.File, case: str) -> pytest.Item:
    return Check.from_parent(parent, name=f"case[{script_and_name(case)[1]}]", test=partial(_replay, case))


def _replay(path: str) -> None:
    from relaxscript.testing import cases

    if problems := cases.replay(load(script_and_name(path)[0]), cases.load(path)):
        raise AssertionError("\n".join(problems))
