import os

import pytest
from support.cli import CLEAN, invoke, write


@pytest.mark.parametrize("args", [["transform", "--pass=dead-code"], ["graph"]])
def test_a_dash_as_the_output_is_stdout(args):
    name = write("a.rx", CLEAN)
    result = invoke(*args, name, "--output", "-")
    assert result.exit_code == 0 and "exp" in result.stdout
    assert result.stdout == invoke(*args, name).stdout and os.listdir() == [name]
