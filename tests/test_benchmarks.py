import subprocess
import sys
from pathlib import Path

RUN = Path(__file__).parent.parent / "benchmarks" / "run.py"
ROWS = ["small", "`check FILE`", "`check FILE`", "`parse`", "`check FILE`", *["dense_int8"] * 2, "unary: exp"]


def test_every_section_gives_a_table():
    pattern = "^(small|check FILE|parse|dense_int8|unary: exp)$"
    output = subprocess.check_output([sys.executable, RUN, "--quick", "-k", pattern], encoding="utf-8")
    tables = [section.strip().splitlines()[2:] for section in output.split("\n### ")[1:]]
    assert [row.split(" | ")[0] for _, _, row in tables] == [f"| {name}" for name in ROWS]
    assert all(len({line.count("|") for line in table}) == 1 for table in tables)


def test_the_language_model_is_timed_from_both_kinds_of_weights():
    command = [sys.executable, RUN.with_name("language_model.py"), "--quick", "--contexts", "3"]
    rows = subprocess.check_output(command, encoding="utf-8").splitlines()[-2:]
    assert [row.split(" | ")[:2] for row in rows] == [["| float32", "3"], ["| 4-bit", "3"]]
