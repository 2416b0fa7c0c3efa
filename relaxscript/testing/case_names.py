"""Where recorded cases lie: the case `main` of `mlp.rx` is the file `mlp.rx.main.case.npz` beside it."""

import glob
import re

SUFFIX = ".case.npz"
NAME = re.compile(r"[\w-]+")


def case_path(script: str, name: str) -> str:
    return f"{script}.{name}{SUFFIX}"


def script_and_name(case: str) -> tuple[str, str]:
    script, _, name = case.removesuffix(SUFFIX).rpartition(".")
    return script, name


def cases_of(script: str) -> list[str]:
    found = glob.glob(case_path(glob.escape(script), "*"))
    return sorted(case for case in found if NAME.fullmatch(case[len(script) + 1 : -len(SUFFIX)]))
