"""The files that a folder stands for."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

# Hosts of scripts. Many in a project are third-party or generated files, which `Exclusions` skips.
HOST_SUFFIXES = (".py", ".ipynb")


def files_under(top: str, suffixes: tuple[str, ...]) -> Iterator[str]:
    """The files with one of the suffixes, without hidden ones and without the hosts that are excluded."""
    unlisted: list[OSError] = []
    exclusions = Exclusions(top)
    for folder, folders, names in os.walk(top, onerror=unlisted.append):
        folders[:] = [name for name in folders if not name.startswith(".")]
        for name in names:
            # `.#a.rx` is an editor's lock.
            if name.lower().endswith(suffixes) and not name.startswith("."):
                path = os.path.join(folder, name).removeprefix(os.curdir + os.sep)
                if not (name.lower().endswith(HOST_SUFFIXES) and path in exclusions) and not _is_special(
                    path
                ):
                    yield path
    # A folder that could not be listed is passed on, so that the attempt to read it reports the error.
    yield from (error.filename for error in unlisted)


def _is_special(path: str) -> bool:
    """Whether it is a pipe or the like, whose reading could block."""
    return os.path.exists(path) and not os.path.isfile(path)


# The patterns of each `.gitignore` that applies in a folder, from the innermost, with its own folder.
_Rules = list[tuple[str, Any]]


class Exclusions:
    """What a `.gitignore` names or a virtual environment holds, under a folder that the user asked for.

    That folder is never excluded itself. If git ignores it, the `.gitignore` files above it do not count.
    """

    def __init__(self, top: str) -> None:
        folder = Path(os.path.abspath(top))
        chain = [folder, *folder.parents]
        depth = next((index for index, above in enumerate(chain) if (above / ".git").exists()), 0)
        rules: _Rules = []
        for above in map(str, reversed(chain[: depth + 1])):
            rules = _own_rules(above) + ([] if _matches(rules, above + os.sep) else rules)
            if above != str(folder) and _is_environment(above):
                rules = []
        # None stands for a folder that is excluded.
        self._rules: dict[str, _Rules | None] = {str(folder): rules}

    def __contains__(self, path: str) -> bool:
        path = os.path.abspath(path)
        rules = self._rules_in(os.path.dirname(path))
        return rules is None or _matches(rules, path)

    def _rules_in(self, folder: str) -> _Rules | None:
        if folder not in self._rules:
            parent = os.path.dirname(folder)
            outer = self._rules_in(parent) if parent != folder else []
            if outer is None or _matches(outer, folder + os.sep) or _is_environment(folder):
                self._rules[folder] = None
            else:
                self._rules[folder] = _own_rules(folder) + outer
        return self._rules[folder]


def _is_environment(folder: str) -> bool:
    return any(os.path.exists(os.path.join(folder, mark)) for mark in ("pyvenv.cfg", "conda-meta"))


def _own_rules(folder: str) -> _Rules:
    file = Path(folder, ".gitignore")
    if not (os.path.isfile(file) and os.access(file, os.R_OK)):
        return []
    from pathspec import GitIgnoreSpec

    patterns: list[Any] = []
    for line in file.read_text("utf-8-sig", "surrogateescape").splitlines():
        # Like git, pass over a pattern that is not valid.
        with suppress(ValueError, re.error):
            patterns += GitIgnoreSpec.from_lines([line]).patterns
    return [(os.path.join(folder, ""), GitIgnoreSpec(patterns))]


def _matches(rules: _Rules, path: str) -> bool:
    verdicts = (spec.check_file(path.removeprefix(folder)).include for folder, spec in rules)
    return next((verdict for verdict in verdicts if verdict is not None), False)
