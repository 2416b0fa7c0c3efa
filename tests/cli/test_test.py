import json
import os
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file
from support.cli import CLEAN, function, invoke, write

CASE = "m.rx.main.case.npz"
X = np.float32([1, 2, 3])


@pytest.fixture(autouse=True)
def model(in_empty_folder):
    write("m.rx", function("return (x + x, x * x)"))
    np.save("x.npy", X)


def record(*options):
    return invoke("test", "m.rx", "--record", "--input=x=x.npy", *options)


def test_a_case_is_a_plain_npz_with_a_version():
    assert record().output == f"Recorded {CASE}: 1 input, 2 outputs.\n"
    with np.load(CASE) as stored:
        assert json.loads(stored["relaxscript_case"].item())["version"] == 1
        assert (stored["input.x"].tolist(), stored["output_1"].tolist()) == ([1, 2, 3], [1, 4, 9])


@pytest.mark.parametrize("path", ["m.rx", ".", CASE])
def test_replay(path):
    record()
    write("without_cases.rx", function("return x"))
    result = invoke("test", path)
    assert (result.exit_code, result.output) == (0, f"passed {CASE}\n1 case: 1 passed, 0 failed.\n")


def test_a_mismatch_reports_the_worst_element():
    record()
    write("m.rx", function("return (z + z, z + z)", 'z: R.Tensor((3,), "float32")'))
    result = invoke("test", ".")
    assert result.exit_code == 1 and "output_0" not in result.stdout
    assert "output_1: 2 of 3 elements differ; the worst is at [2]: expected 9.0, found 6.0" in result.stdout
    assert invoke("test", ".", "--atol=3").exit_code == 0


def test_a_case_keeps_its_tolerance():
    record("--atol=3")
    write("m.rx", function("return (x + x, x + x)"))
    assert [invoke("test", ".", *options).exit_code for options in ([], ["--atol=1"])] == [0, 1]


def test_recording_over_a_case_needs_force():
    record()
    before = Path(CASE).read_bytes()
    write("m.rx", function("return x"))
    result = record()
    assert result.exit_code == 2 and "--force" in result.stderr and Path(CASE).read_bytes() == before
    assert record("--case=second").exit_code == 0
    assert [invoke("test", ".", f"--case={name}").exit_code for name in ("main", "second")] == [1, 0]
    assert record("--force").exit_code == 0
    assert invoke("test", "m.rx").stdout.endswith("2 cases: 2 passed, 0 failed.\n")


@pytest.mark.parametrize(
    ("save", "files"),
    [
        (lambda a, b: np.savez("e.npz", a, b), ["e.npz"]),
        (lambda a, b: np.savez("e.npz", x=X, sum=a, product=b), ["e.npz"]),
        (lambda a, b: np.savez("e.npz", output_1=b, output_0=a), ["e.npz"]),
        (lambda a, b: save_file({"output_0": a, "output_1": b}, "e.safetensors"), ["e.safetensors"]),
        (lambda a, b: (np.save("z.npy", a), np.save("a.npy", b)), ["z.npy", "a.npy"]),
    ],
)
def test_expected_values_from_another_framework(save, files):
    options = [f"--expected={file}" for file in files]
    save(np.float64([2, 4, 6]), np.float64([1, 4, 9]))
    assert invoke("test", "m.rx", "--input=x=x.npy", *options).exit_code == 0 and not os.path.exists(CASE)
    save(np.float64([2, 4, 6]), np.float64([1, 5, 9]))
    for result in (record(*options), invoke("test", ".")):
        assert result.exit_code == 1 and "at [1]: expected 5.0, found 4.0" in result.stdout


def test_expected_values_without_an_order_are_not_guessed_at():
    save_file({"a": X, "b": X}, "e.safetensors")
    assert "expected values for output_0, output_1, found a, b" in record("--expected=e.safetensors").stderr


def test_all_nan_is_not_recorded():
    write("m.rx", function("return R.log(-x)"))
    assert "all NaN" in record().stderr and not os.path.exists(CASE)


def test_any_kind_of_input_comes_back():
    params = (
        't: R.Tuple(R.Tensor((2,), "bfloat16"), R.Tensor((2,), "float8_e5m2")), s: R.Shape([4]), k: T.int64'
    )
    write("m.rx", function("return (t, s, k)", params))
    assert invoke("test", "m.rx", "--record", "--random").exit_code == 0
    assert invoke("test", ".").exit_code == 0


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda: np.savez(CASE, x=X), "this is not a recorded case"),
        (lambda: np.savez(CASE, relaxscript_case=b'{"version": 2}'), "found version 2"),
        (lambda: write(CASE, Path(CASE).read_bytes()[:200]), "cannot read"),
        (lambda: os.rename(CASE, f"gone.{CASE}"), "the file cannot be read"),
    ],
)
def test_a_bad_case_fails_and_the_others_run(damage, message):
    record(), record("--case=other"), damage()
    result = invoke("test", ".")
    assert result.exit_code and message in result.stderr and "1 passed, 1 failed" in result.stdout


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["m.rx"], "there is no recorded case for m.rx"),
        (["m.rx", "--random"], "need --record"),
        (["-"], "cannot come from stdin"),
        (["m.rx", "--force"], "--force needs --record"),
        ([".", "--record"], "take one script file"),
        (["m.rx", "--record", "--case=../up"], "in the name of a case"),
    ],
)
def test_misuse(args, message):
    result = invoke("test", *args)
    assert result.exit_code == 2 and message in result.stderr


def test_a_named_script_without_a_case_is_pointed_out():
    invoke("test", write("a.rx", CLEAN), "--record", "--random")
    result = invoke("test", "a.rx", write("b.rx", CLEAN))
    assert (result.exit_code, result.stderr) == (0, "b.rx has no recorded case, and is not tested.\n")


BRANCH = "if c:;     y = R.exp(x); else:;     y = R.tanh(x); return y"
FLAGGED = 'x: R.Tensor(("n",), "float32"), c: R.Tensor((), "bool")'


@pytest.mark.parametrize(
    ("params", "before", "after", "message"),
    [
        (FLAGGED, BRANCH, BRANCH.replace("tanh", "sin"), "elements differ"),
        (FLAGGED, BRANCH, BRANCH.replace("exp", "sin"), "elements differ"),
        (FLAGGED, "return x", "return R.strided_slice(x, [0], [0], [20])", "(on n = 35)"),
        ('x: R.Tensor((50,), "int8")', "return R.nn.relu(x)", "return x", "elements differ"),
        (FLAGGED, "R.print(x, R.shape([2])); return x", "return x", "expected a print"),
        (FLAGGED, "R.print(x); return x", "R.print(-x); return x", "value 1 of effect 1"),
    ],
)
def test_a_random_case_tries_what_diff_tries(params, before, after, message):
    def script(body):
        return write("m.rx", function(body, params))

    assert invoke("test", script(before), "--record", "--random").exit_code == 0
    assert invoke("test", ".").exit_code == 0
    result = invoke("test", script(after))
    assert result.exit_code == 1 and message in result.stdout


def test_each_public_function_gets_a_case():
    write("m.rx", function("return -x") + function("return x").replace("main", "decode"))
    assert invoke("test", "m.rx", "--record", "--random").exit_code == 0
    assert sorted(path.name for path in Path().glob("*.case.npz")) == ["m.rx.decode.case.npz", CASE]


def test_a_constant_output_is_not_recorded():
    write("m.rx", function("return R.nn.relu(-R.abs(x))"))
    result = invoke("test", "m.rx", "--record", "--random")
    assert result.exit_code == 1 and "is constant" in result.stderr and not os.path.exists(CASE)


def test_a_case_with_only_the_first_keys_replays():
    manifest = {"version": 1, "function": "main", "rtol": None, "atol": None, "inputs": {"x": "input.x"}}
    manifest |= {"outputs": ["output"], "dtypes": {"input.x": "float32", "output": "float32"}}
    np.savez(CASE, relaxscript_case=json.dumps(manifest).encode(), **{"input.x": X, "output": -X})
    statuses = [
        invoke("test", write("m.rx", function(body))).exit_code
        for body in ("R.print(x); return -x", "return x")
    ]
    assert statuses == [0, 1]
