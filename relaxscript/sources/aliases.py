"""Tracks a file's imports, to learn under which names it uses TVM's dialects."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from relaxscript.parser.compat.spellings import NAMESPACES
from relaxscript.sources.outline import Statement

# Other languages that are written with `@T.prim_func`, by the start of the path that they are imported from.
_LOOK_ALIKES = {"tilelang": "TileLang", "tvm.tl": "TileLang", "tl.language": "TileLang"}
_IMPORT = re.compile(r"(?:import|from)\s")
_ALIAS = re.compile(r"(\w+)\s*=\s*([\w.]+)")
# Some projects ship a TVM of their own, as in `from bitblas import tvm`.
_BEFORE_TVM = re.compile(r"^[\w.]*?\b(?=tvm\b)")
_SAME_AS_SCRIPT = re.compile(r"^tvm\.script\.(?:parser|ir_builder)\b|^tvm\.(\w+)\.script\b")


class Aliases:
    """The imports in force at one place. It never changes: `after` returns a new one."""

    def __init__(self) -> None:
        # The path that each name was imported from, such as "tvm.script.relax" for `R`.
        self.paths: dict[str, str] = {}
        # The table in which the parser looks up the start of a dotted name.
        self.namespaces = dict(NAMESPACES)

    def after(self, statement: Statement) -> Aliases:
        """The aliases once a statement has run."""
        bound = {local: path for local, path in self._bindings(statement) if self.paths.get(local) != path}
        if not bound:
            return self
        new = Aliases()
        new.paths, new.namespaces = self.paths | bound, dict(self.namespaces)
        for local, path in bound.items():
            package, _, member = path.rpartition(".")
            if path not in NAMESPACES and NAMESPACES.get(package, "tvm") != "tvm":
                new.namespaces[local] = f"{NAMESPACES[package]}.{member}"
            for known, namespace in NAMESPACES.items():
                if f"{known}.".startswith(f"{path}."):
                    new.namespaces[local + known.removeprefix(path)] = namespace
        return new

    def builtin(self, dotted: str) -> str | None:
        """The usual spelling of a name in a dialect, such as "T.prim_func"."""
        package, _, member = dotted.rpartition(".")
        namespace = self.namespaces.get(package)
        return f"{namespace}.{member}" if namespace else self.namespaces.get(dotted)

    def look_alike(self, dotted: str) -> str | None:
        """The other language to which a name belongs, if it is known to."""
        root, dot, rest = dotted.partition(".")
        return _language(_shortest(self.paths.get(root, root) + dot + rest))

    def _bindings(self, statement: Statement) -> Iterator[tuple[str, str]]:
        if alias := _ALIAS.fullmatch(statement.code):
            root, dot, rest = alias[2].partition(".")
            path = _shortest(self.paths.get(root, root) + dot + rest)
            if path.startswith("tvm.") and path in NAMESPACES:
                yield alias[1], path
        elif _IMPORT.match(statement.code) and isinstance(
            tree := statement.tree, ast.Import | ast.ImportFrom
        ):
            package = f"{tree.module}." if isinstance(tree, ast.ImportFrom) else ""
            for name in tree.names:
                path = _shortest(package + name.name)
                if name.name == "*":
                    if path in ("tvm.script.*", "tvm.script.ir.*"):
                        yield "ir_module", "tvm.script.ir_module"
                elif (name.asname or package) and (_language(path) or _is_script_api(path)):
                    yield name.asname or name.name, path


def _shortest(path: str) -> str:
    path = _BEFORE_TVM.sub("", path)
    return _SAME_AS_SCRIPT.sub(lambda found: f"tvm.script.{found[1]}" if found[1] else "tvm.script", path)


def _is_script_api(path: str) -> bool:
    return path.startswith("tvm.script") or (path.startswith("tvm") and path in NAMESPACES)


def _language(path: str) -> str | None:
    return next((name for start, name in _LOOK_ALIKES.items() if f"{path}.".startswith(f"{start}.")), None)
