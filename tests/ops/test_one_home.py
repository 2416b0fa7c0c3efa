"""All that the package knows of an op is in its record."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import relaxscript
from relaxscript import ops

PACKAGE = Path(relaxscript.__file__).parent
# Kernels register under their op's name, and `nn` is a set of functions that each call an op by name.
MAY_LIST_OPS = ("ops/", "interpreter/kernels/", "nn/")
# The names that nothing else has. `min` and `exp` are TIR's too, and `reshape` is a builtin of the VM.
ONLY_OPS = {name for name in ops.declared() if "." in name} | {
    *("call_tir", "call_tir_inplace", "call_dps_packed", "call_pure_packed", "call_inplace_packed"),
    *("permute_dims", "expand_dims", "broadcast_to", "strided_slice", "matmul", "multiply", "to_vdevice"),
}


def is_op_name(node):
    """`op.name`, `call.op.name` or `op_of(call).name`."""
    owner = ast.unparse(node.value) if isinstance(node, ast.Attribute) and node.attr == "name" else ""
    return owner == "op" or owner.endswith(".op") or owner.startswith("op_of(")


def decisions(source, may_list=False):
    """The lines that test an op's name, or hold a collection of names."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Compare):
            tested = [node.left, *node.comparators]
        elif isinstance(node, ast.Subscript):
            tested = [node.slice]
        elif isinstance(node, ast.Match):
            tested = [node.subject]
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            tested = [node.func.value, *(node.args[:1] if node.func.attr == "get" else ())]
        else:
            tested = []
        items = [*getattr(node, "elts", ()), *getattr(node, "keys", ()), *tested[:2]]
        words = (word for item in items if isinstance(item, ast.Constant) for word in str(item.value).split())
        is_lookup = isinstance(node, ast.Call) and ast.unparse(node.func) == "ops.get"
        if any(map(is_op_name, tested)) or not (may_list or is_lookup or ONLY_OPS.isdisjoint(words)):
            yield node.lineno


def test_no_code_outside_ops_decides_by_an_ops_name():
    found = [
        f"{name}:{line}"
        for path in sorted(PACKAGE.rglob("*.py"))
        # The second finds an op's kernel by its name.
        if not (name := path.relative_to(PACKAGE).as_posix()).startswith(
            ("ops/", "interpreter/kernels/__init")
        )
        for line in decisions(path.read_text("utf-8"), name.startswith(MAY_LIST_OPS))
    ]
    assert found == [], "declare this in the op's record instead"


@pytest.mark.parametrize(
    "source",
    [
        'call.op.name == "add"',
        "op.name in NAMES",
        'op_of(call).name.startswith("nn.")',
        "RULES[op.name]",
        "RULES.get(op.name)",
        'name == "nn.relu"',
        'VIEWS = {"reshape", "permute_dims"}',
        'RULES = {"matmul": rule}',
    ],
)
def test_the_search_finds_such_code(source):
    assert list(decisions(source)) == [1]


def test_the_records_load_without_numpy():
    code = "import sys; from relaxscript import ops; ops.declared(); sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
