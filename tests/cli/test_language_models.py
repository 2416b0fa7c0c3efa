"""Commands on modules that take a cache, and on those that call the user's own functions."""

import numpy as np
import pytest
from support.cli import invoke, write
from support.language_models import DECODER, RECURRENT

CALLS_HOST = """
@R.function
def main(x: R.Tensor((3,), "float32")):
    y = R.call_pure_packed("twice", x, ty_args=R.Tensor((3,), "float32"))
    return R.call_pure_packed("my.negative", y, ty_args=R.Tensor((3,), "float32"))
"""


def diff(a, b, *options):
    return invoke("diff", write("a.rx", a), write("b.rx", b), "--run", "--random", *options)


def changed(text, kernel, right, wrong):
    head, tail = text.split(f"def {kernel}(")
    assert right in tail
    return f"{head}def {kernel}({tail.replace(right, wrong, 1)}"


@pytest.mark.parametrize("text", [DECODER, RECURRENT], ids=["paged", "recurrent"])
def test_a_model_agrees_with_itself(text):
    result = diff(text, text)
    assert result.exit_code == 0, result.output
    assert "`decode`: output_1_layer0" in result.output


@pytest.mark.parametrize(
    ("kernel", "right", "wrong", "function"),
    [
        ("split", "at[t]", "t", "decode"),
        ("append", "= v[t, 0, d]", "= v[0, 0, d]", "prefill"),
        ("ragged", "range(t + 1)", "range(T.max(t, 1))", "prefill"),
        ("paged", "starts[s] + j // 16", "starts[s]", "prefill"),
        ("single", "+ last[s]", "+ last[0]", "decode"),
        ("copy", "2, rows, 4", "2, rows - 1, 4", "create"),
    ],
)
def test_a_bug_in_a_kernel_of_the_cache_is_caught(kernel, right, wrong, function):
    result = diff(DECODER, changed(DECODER, kernel, right, wrong), "--function", function)
    assert result.exit_code == 1
    assert "error[results-differ]" in result.output


def test_a_recorded_case_holds_the_step():
    write("m.rx", DECODER)
    assert invoke("test", "m.rx", "--record", "--random").exit_code == 0
    assert "3 cases: 3 passed" in invoke("test", "m.rx").output
    write("m.rx", changed(DECODER, "single", "* scale", "* scale * scale"))
    assert "3 cases: 0 passed" in invoke("test", "m.rx").output


def test_a_step_can_be_given():
    np.save("step.npy", [[40, 1], [0, 1]])
    options = "-f", "decode", "--random", "--dim", "n=2", "--input", "cache=step.npy", "--output", "o.npz"
    assert invoke("run", write("m.rx", DECODER), *options).exit_code == 0
    assert np.load("o.npz")["output_1_layer0"].shape == (42, 2, 1, 4)


def test_a_cache_without_kernels_is_named():
    text = DECODER.replace("vm.builtin.paged_attention_kv_cache_create", "mlc.create_paged_kv_cache_generic")
    result = invoke("run", write("m.rx", text), "-f", "decode", "--random")
    assert '"mlc.create_paged_kv_cache_generic" is not built in' in result.output


def test_externs_come_from_the_file_that_is_named():
    write(
        "host.py", "import numpy as np\ndef twice(x): return 2 * x\nexterns = {'my.negative': np.negative}\n"
    )
    plain = '@R.function\ndef main(x: R.Tensor((3,), "float32")):\n    return R.negative(R.add(x, x))\n'
    assert diff(plain, CALLS_HOST, "--externs", "host.py").exit_code == 0
    assert invoke("test", "b.rx", "--record", "--random", "--externs", "host.py").exit_code == 0
    assert invoke("test", "b.rx", "--externs", "host.py").exit_code == 0
    assert "missing-extern" in invoke("run", "b.rx", "--random").output


def test_a_failing_file_of_externs_is_reported_at_its_line():
    result = invoke("run", write("m.rx", CALLS_HOST), "--random", "--externs", write("bad.py", "\n1 / 0\n"))
    assert result.exit_code
    assert "bad.py:2 raised ZeroDivisionError" in result.output
