"""What `pytest --relaxscript` collects: `mlp.rx::round_trip`, `mlp.rx::kernels`, and `mlp.rx::case[main]`.

Each script of a Python file or a notebook is one test, such as `test_fuse.py::script[test_simple::Expected]`.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import pytest

from relaxscript.analysis.proofs import check
from relaxscript.diagnostics import Diagnostic, Error
from relaxscript.escaping import escaped_lines
from relaxscript.sources import SourceFile, load, read
from relaxscript.sources.files import kind_of
from relaxscript.sources.folders import HOST_SUFFIXES, Exclusions
from relaxscript.testing import assert_round_trip
from relaxscript.testing.case_names import SUFFIX, cases_of, script_and_name
from relaxscript.testing.checking import check_file, in_passing

_EXCLUSIONS = pytest.StashKey[dict[Path, Exclusions]]()


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.suffix.lower() == ".rx" and not file_path.name.startswith("."):
        return Script.from_parent(parent, path=file_path)
    if file_path.name.endswith(SUFFIX):
        script = Path(script_and_name(str(file_path))[0])
        # A case whose script is gone must fail, not vanish.
        if script.suffix.lower() != ".rx" or not script.is_file() or parent.session.isinitpath(file_path):
            return LoneCase.from_parent(parent, path=file_path)
    elif _may_be_host(file_path, parent.session):
        return Host.from_parent(parent, path=file_path)
    return None


def pytest_pycollect_makemodule(module_path: Path, parent: pytest.Collector) -> pytest.Module | None:
    only = parent.config.getoption("relaxscript_only")
    return NotImported.from_parent(parent, path=module_path) if only else None


def _may_be_host(path: Path, session: pytest.Session) -> bool:
    if session.isinitpath(path):
        return kind_of(path.name) in ("python", "notebook", "markdown")
    if path.suffix.lower() not in HOST_SUFFIXES or path.name.startswith("."):
        return False
    top = next(filter(session.isinitpath, path.parents), path.parent)
    known = session.stash.setdefault(_EXCLUSIONS, {})
    if top not in known:
        known[top] = Exclusions(str(top))
    return str(path) not in known[top]


class NotImported(pytest.Module):
    def collect(self) -> list[pytest.Item]:
        return []


class Host(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        try:
            file = read(str(self.path))
            names = [script.name for script in file.scripts if not script.meant_to_fail]
        except (Error, OSError) as error:
            raise self.CollectError(escaped_lines(str(error))) from None
        if file.whole:
            yield Check.from_parent(self, name="script", test=partial(_check_script, file, None))
            return
        for name in names:
            yield Check.from_parent(self, name=f"script[{name}]", test=partial(_check_script, file, name))
        if file.diagnostics:
            found = (
                file.diagnostics if self.session.isinitpath(self.path) else map(in_passing, file.diagnostics)
            )
            yield Check.from_parent(self, name="unread", test=partial(_report_unread, list(found)))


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
        return escaped_lines(str(excinfo.value))

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"{self.path.name}::{self.name}"


def _check(path: Path) -> None:
    _raise_errors(check(load(path)))


def _check_script(file: SourceFile, name: str | None) -> None:
    _raise_errors(check_file(file, name).diagnostics)


def _report_unread(diagnostics: list[Diagnostic]) -> None:
    _raise_errors(diagnostics)
    pytest.skip(escaped_lines("\n".join(map(str, diagnostics))))


def _raise_errors(diagnostics: Iterable[Diagnostic]) -> None:
    if errors := [found for found in diagnostics if found.severity == "error"]:
        raise Error(errors)


def _case_item(parent: pytest.File, case: str) -> pytest.Item:
    return Check.from_parent(parent, name=f"case[{script_and_name(case)[1]}]", test=partial(_replay, case))


def _replay(path: str) -> None:
    from relaxscript.testing import cases

    case = cases.load(path)
    if problems := cases.replay(load(script_and_name(path)[0], case.values), case):
        raise AssertionError("\n".join(problems))
