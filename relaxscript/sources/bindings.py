"""What one Python statement does to a name: whether it binds it, to what, and whether it may mutate it."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from relaxscript.diagnostics import Span
from relaxscript.parser.python import origins
from relaxscript.sources.outline import Statement

Path = tuple[int | slice, ...]

_READ_ONLY_CALL = re.compile(
    r"len|print|int|str|sum|min|max|(?:np|numpy|math|T|R|te|topi)\.(?!random\.shuffle).*"
)
_COPYING_CALL = re.compile(r"tuple|list|sorted|reversed|enumerate|zip")


def binds(statement: Statement, name: str) -> bool:
    """Whether a statement that mentions the name, or the header of one, may assign or delete it."""
    if statement.name:
        return statement.name == name
    tree = statement.tree
    if tree is None or ";" in statement.code:
        return (
            not statement.code.startswith("elif")
            or ":=" in statement.code
            or not statement.code.endswith(":")
        )
    if isinstance(tree, ast.AnnAssign) and tree.value is None:
        return False
    return any(
        (isinstance(node, ast.Name) and node.id == name and not isinstance(node.ctx, ast.Load))
        or (isinstance(node, ast.alias) and _local_name(node) == name)
        for node in _outside_comprehension_targets(tree)
    )


def _outside_comprehension_targets(tree: ast.AST) -> Iterator[ast.AST]:
    own = {
        part
        for node in ast.walk(tree)
        if isinstance(node, ast.comprehension)
        for part in ast.walk(node.target)
    }
    return (node for node in ast.walk(tree) if node not in own)


def _local_name(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def imported_path(tree: ast.Import | ast.ImportFrom, name: str) -> str:
    package = f"{'.' * tree.level}{tree.module or ''}." if isinstance(tree, ast.ImportFrom) else ""
    return package + next((alias.name for alias in reversed(tree.names) if _local_name(alias) == name), "")


def parameter(function: Statement, name: str) -> origins.Parameter | None:
    """The parameter of that name, if the statement is a `def` that has one."""
    if function.keyword != "def" or name not in function.code:
        return None
    tree = function.tree
    if not isinstance(tree, ast.FunctionDef | ast.AsyncFunctionDef):
        # Its syntax is wrong, or newer than this interpreter, so any word in it may be a parameter.
        word = re.search(rf"\b{re.escape(name)}\b", function.code)
        start = function.start + (word.start() if word else 0)
        return word and origins.Parameter(
            Span(function.source, start, start + len(name)), function.name or "", None
        )
    args = tree.args
    positional = [*args.posonlyargs, *args.args]
    defaults = dict(zip(reversed(positional), reversed(args.defaults), strict=False))
    keyword_defaults = dict(zip(args.kwonlyargs, args.kw_defaults, strict=True))
    for arg in (*positional, *args.kwonlyargs, args.vararg, args.kwarg):
        if arg and arg.arg == name:
            default = defaults.get(arg) or keyword_defaults.get(arg)
            start = function.start + _offset(function, arg)
            written = ast.get_source_segment(function.text, default) if default else None
            return origins.Parameter(Span(function.source, start, start + len(name)), tree.name, written)
    return None


def _offset(statement: Statement, node: ast.expr | ast.arg) -> int:
    """Where a node starts in the statement's text. Python counts columns in bytes."""
    lines = statement.text.split("\n")
    above = sum(len(line) + 1 for line in lines[: node.lineno - 1])
    return above + len(lines[node.lineno - 1].encode()[: node.col_offset].decode())


def assignment(statement: Statement, name: str) -> tuple[Span, Path, str | None] | None:
    """For a plain assignment: the value's text, the name's part of it, and the operator if it is `+=`."""
    tree = statement.tree
    if not isinstance(tree, ast.Assign | ast.AnnAssign | ast.AugAssign) or tree.value is None:
        return None
    targets = tree.targets if isinstance(tree, ast.Assign) else [tree.target]
    paths = [path for target in targets for path in _paths(target, name)]
    if not paths or ";" in statement.code or ":=" in statement.code:
        return None
    equals = statement.code.rfind("=", 0, _offset(statement, tree.value))
    op = statement.code[len(name) : equals].strip() if isinstance(tree, ast.AugAssign) else None
    return Span(statement.source, statement.start + equals + 1, statement.end), paths[-1], op


def _paths(target: ast.expr, name: str) -> Iterator[Path]:
    if isinstance(target, ast.Name) and target.id == name:
        yield ()
    elif isinstance(target, ast.Tuple | ast.List):
        count, after_star = len(target.elts), False
        for index, item in enumerate(target.elts):
            step: int | slice = index - count if after_star else index
            if isinstance(item, ast.Starred):
                step, item, after_star = slice(index, index + 1 - count or None), item.value, True
            yield from ((step, *path) for path in _paths(item, name))


def exposes(statement: Statement, name: str, nested: bool) -> bool:
    """Whether a statement may change the list or dictionary of that name, or hands it to code that may.

    With `nested`, its items are lists or dictionaries too, and so must not be handed out either.
    """
    tree = statement.tree
    if tree is None:
        return bool(re.search(rf"(?<![\w.]){re.escape(name)}\b", statement.code))
    if isinstance(tree, ast.Assign) and len(tree.targets) > 1 and binds(statement, name):
        return True  # `a = b = []` gives one list two names.
    parents = {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}
    uses = (node for node in parents if isinstance(node, ast.Name) and node.id == name)
    return any(isinstance(use.ctx, ast.Load) and not _only_reads(parents[use], use, nested) for use in uses)


def _only_reads(parent: ast.AST, use: ast.Name, nested: bool) -> bool:
    if isinstance(parent, ast.Compare | ast.FormattedValue | ast.If | ast.Assert):
        return True
    called = ast.unparse(parent.func) if isinstance(parent, ast.Call) and parent.func is not use else ""
    if _READ_ONLY_CALL.fullmatch(called):
        return True
    takes_items = (
        isinstance(parent, ast.Starred | ast.BinOp | ast.For | ast.comprehension)
        or (isinstance(parent, ast.Subscript) and isinstance(parent.ctx, ast.Load))
        or (
            isinstance(parent, ast.Assign)
            and all(isinstance(t, ast.Tuple | ast.List) for t in parent.targets)
        )
        or bool(_COPYING_CALL.fullmatch(called))
    )
    return takes_items and not nested
