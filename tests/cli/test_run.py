import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from support.cli import function, invoke, write

MODEL = function(
    "y = x * layers_0_w; return (y, R.argmax(y))",
    'x: R.Tensor(("n",), "float32"), layers_0_w: R.Tensor(("n",), "float32")',
)
EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("*.rx"))


@pytest.fixture(autouse=True)
def model(in_empty_folder):
    write("m.rx", MODEL)
    np.save("x.npy", np.float32([1, 2, 3]))
    save_file({"layers.0.w": np.float32([2, -1, 1])}, "w.safetensors")


def test_the_table_and_the_saved_outputs():
    result = invoke("run", "m.rx", "--input", "x=x.npy", "--inputs", "w.safetensors", "-o", "o.safetensors")
    assert result.stdout == (
        "output    dtype    shape  min  max  mean  values\n"
        "output_0  float32  (3,)    -2    3     1  2, -2, 3\n"
        "output_1  int64    ()       2    2     2  2\n"
    )
    assert {k: v.tolist() for k, v in load_file("o.safetensors").items()} == {
        "output_0": [2, -2, 3],
        "output_1": 2,
    }


def test_random_follows_the_seed_and_the_dimensions():
    first, again, other = (
        invoke("run", "m.rx", "--random", "--dim=n=5", f"--seed={s}").stdout for s in (1, 1, 2)
    )
    assert "(5,)" in first and first == again != other


def test_random_says_what_the_files_lacked():
    assert "Made up 1 input: x\n" in invoke("run", "m.rx", "--random", "--inputs=w.safetensors").stderr


@pytest.mark.parametrize(
    ("args", "status", "message"),
    [
        (["--input=x=x.npy"], 1, "the input `layers_0_w` of type"),
        (["--input=x=x.npy", "--dim=n=4", "--random"], 1, "for the input `x`, found R.Tensor((3,)"),
        (["--inputs=gone.npz"], 2, "cannot read gone.npz"),
        (["--function=mian"], 2, "did you mean `main`?"),
        (["--input=x.npy"], 2, "expected NAME=FILE.npy, found 'x.npy'"),
        (["--dim=n=many"], 2, "expected NAME=INTEGER"),
        (["--dim=n=1", "--dim=n=2"], 2, "'n' is given twice"),
        (["--random", "--output=o.txt"], 2, "expected --output to end in"),
        (["--random", "--dim=n=1000000000000000"], 1, "out-of-memory"),
    ],
)
def test_faults(args, status, message):
    result = invoke("run", "m.rx", *args)
    assert result.exit_code == status and message in result.stderr


def test_many_missing_inputs_are_abridged():
    params = ", ".join(f'w{i}: R.Tensor((1,), "int8")' for i in range(100))
    errors = invoke("run", write("m.rx", function("return w0", params))).stderr
    assert errors.count("error[") == 4 and "97 more not given: w3, w4" in errors and "--random" in errors


@pytest.mark.parametrize("output", ["x.npy", "./w.safetensors", "link.npy", "m.rx"])
def test_an_output_never_overwrites_an_input(output):
    os.symlink("x.npy", "link.npy")
    before = Path(output).read_bytes()
    result = invoke("run", "m.rx", "--input=x=x.npy", "--inputs=w.safetensors", "--output", output)
    assert result.exit_code == 2 and "would overwrite the input" in result.stderr
    assert Path(output).read_bytes() == before


def test_arrays_are_never_unpickled():
    result = invoke("run", "m.rx", "--random", "--input", "x=" + write("p.npy", pickle.dumps(np.ones(3))))
    assert result.exit_code == 2 and "pickles are never loaded" in result.stderr


def test_the_only_function_is_the_default():
    one = function("return x").replace("main", "first")
    assert invoke("run", write("m.rx", one), "--random").exit_code == 0
    result = invoke("run", write("m.rx", one + one.replace("first", "second")), "--random")
    assert result.exit_code == 2 and "expected one of first, second; choose with --function" in result.stderr


@pytest.mark.parametrize("dtype", ["bool", "uint64", "float16", "bfloat16", "float8_e4m3fn"])
@pytest.mark.parametrize("shape", [(), (0, 2), (5,)])
def test_every_dtype_and_shape_can_be_shown(dtype, shape):
    script = function("y = x; return y", f'x: R.Tensor({shape}, "{dtype}")')
    result = invoke("run", write("m.rx", script), "--random", "--trace")
    assert result.exit_code == 0 and f"{dtype}{list(shape)}" in result.stdout and str(shape) in result.stdout


def test_trace_points_at_the_first_infinity_and_the_first_nan():
    script = function("a = x - 2.0; b = x / a; c = R.log(a); d = c + b; return d")
    output = invoke("run", write("m.rx", script), "--input=x=x.npy", "--trace").stdout
    rows = [" ".join(line.split()) for line in output.splitlines()[1:5]]
    assert rows[0].startswith("3 a subtract float32[3] -1 to 1 ")
    assert rows[1].startswith("4 b divide float32[3] -1 to 3, 1 inf ")
    assert [row.endswith("<- first") for row in rows] == [False, True, True, False]
    assert "`b` is the first value with an infinity: it holds -1 to 3, 1 inf\n --> m.rx:4:9" in output
    assert "`c` is the first value with a NaN" in output and "- `a` holds -1 to 1" in output


def test_trace_blames_an_input_that_came_with_a_nan():
    np.save("x.npy", np.float32([1, np.nan, 3]))
    output = invoke("run", write("m.rx", function("return R.exp(x)")), "--input=x=x.npy", "--trace").stdout
    assert "the input `x` already has a NaN" in output and "<- first" not in output


def test_trace_is_shown_when_the_run_fails():
    script = function('a = R.exp(x); b = R.take(a, R.const([7], "int64"), axis=0); return b')
    result = invoke("run", write("m.rx", script), "--random", "--trace")
    assert result.exit_code == 1 and " a " in result.stdout and "m.rx:4:9" in result.stderr


def test_what_a_program_prints_stays_text():
    script = function(r'R.print(x, format="::error::\x1b[2J{}"); return x')
    assert invoke("run", write("m.rx", script), "--input=x=x.npy").stdout.startswith(r":\:error::\x1b[2J[")


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_each_example_checks_and_runs_to_finite_values(example):
    assert invoke("check", example).output == "Checked 1 file: no errors.\n"
    result = invoke("run", example, "--random", "--output=o.npz")
    assert result.exit_code == 0, result.output
    with np.load("o.npz") as outputs:
        assert outputs and all(np.isfinite(array).all() for array in outputs.values())


def test_a_kernels_outputs_are_its_buffers():
    kernel = next(path for path in EXAMPLES if path.name == "kernel.rx")
    assert invoke("run", kernel, "--function=matmul", "--random", "--output=o.npz").exit_code == 0
    with np.load("o.npz") as outputs:
        a, b, c = outputs.values()
    np.testing.assert_allclose(c, a @ b, atol=1e-5)


def test_a_missing_input_lists_what_the_files_hold():
    np.savez("unnamed.npz", np.ones(3, "float32"))
    result = invoke("run", write("a.rx", function("return x")), "--inputs", "unnamed.npz")
    assert result.exit_code == 1 and "help: unnamed.npz has arr_0; give it with" in result.stderr


def test_a_missing_output_folder_is_found_before_the_run():
    result = invoke("run", write("a.rx", function("R.print(x); return x")), "--random", "-o", "gone/y.npy")
    assert (result.exit_code, result.stdout) == (2, "")
    assert "there is no folder gone\n --> gone/y.npy\n" in result.stderr
