"""Where recorded cases lie: the case `main` of `mlp.rx` is the file `mlp.rx.main.case.npz` beside it.

For the script `t.py::test_add::Expected` it is `t.py@test_add@Expected.main.case.npz`, since Windows allows
no colon in a file's name.
"""

import glob
import os
import re

SUFFIX = ".case.npz"
NAME = re.compile(r"[\w-]+")


def case_path(script: str, name: str) -> str:
    return f"{script if os.path.exists(script) else script.replace('::', '@')}.{name}{SUFFIX}"


def script_and_name(case: str) -> tuple[str, str]:
    script, _, name = case.removesuffix(SUFFIX).rpartition(".")
    file = script
    while "@" in os.path.basename(file) and not os.path.exists(file):
        file = file.rpartition("@")[0]
    return (file + script[len(file) :].replace("@", "::") if os.path.isfile(file) else script), name


def cases_of(script: str) -> list[str]:
    """The cases of one script, or of all the scripts in a file."""
    start = case_path(script, "").removesuffix(f".{SUFFIX}")
    named = {case: script_and_name(case) for case in glob.glob(f"{glob.escape(start)}[.@]*{SUFFIX}")}
    return sorted(
        case
        for case, (owner, name) in named.items()
        if NAME.fullmatch(name) and f"{owner}::".startswith(f"{script}::")
    )
