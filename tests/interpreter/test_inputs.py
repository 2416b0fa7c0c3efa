import ml_dtypes
import numpy as np
import pytest

import relaxscript as rx
from relaxscript.interpreter.array_files import load_arrays, save_arrays
from relaxscript.interpreter.inputs import flatten, gather

MODEL = rx.parse("""
@R.function
def main(ids: R.Tensor(("n",), "int64"),
         p: R.Tuple(R.Tensor((3, 400), "float32"), R.Tensor((400, 50), "float32")),
         layers_0_var: R.Tensor((50,), "float32")):
    return R.matmul(R.take(p[0], ids, axis=0), p[1]) / R.sqrt(layers_0_var + R.const(1e-5))
""")


def test_random_inputs_suit_their_use():
    inputs = gather(MODEL, dims={"n": 100}, random=True)
    assert set(inputs["ids"].tolist()) == {0, 1, 2}
    assert inputs["layers_0_var"].min() > 0
    assert inputs["p"][1].std() == pytest.approx(1 / 20, rel=0.05)
    assert np.isfinite(rx.run(MODEL, "main", **inputs)).all()
    assert np.array_equal(gather(MODEL, given=inputs)["p"][1], gather(MODEL, random=True)["p"][1])
    assert not np.array_equal(gather(MODEL, random=True, seed=1)["p"][1], inputs["p"][1])


def test_dotted_keys_match(tmp_path):
    save_arrays(tmp_path / "w.safetensors", {"layers.0.var": np.full(50, 7, "float32"), "other": np.ones(1)})
    assert gather(MODEL, files=[tmp_path / "w.safetensors"], random=True)["layers_0_var"][0] == 7


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "missing-input: the input `p_1`"),
        ({"dims": {"m": 1}}, "no dimension `m`"),
        ({"dims": {"n": 2**50}, "random": True}, "out-of-memory: the input `ids`"),
        ({"dims": {"n": 2}, "given": {"ids": np.arange(3)}}, "with n = 2"),
        ({"named": {"idz": "x.npy"}}, "did you mean `ids`"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(rx.Error, match=message):
        gather(MODEL, **options)


@pytest.mark.parametrize("suffix", [".npz", ".safetensors", ".npy"])
@pytest.mark.parametrize("dtype", ["float32", ml_dtypes.bfloat16])
def test_files_keep_values(tmp_path, suffix, dtype):
    array = np.arange(6).reshape(2, 3).astype(dtype).T
    save_arrays(tmp_path / f"file{suffix}", {"file": array})
    loaded = load_arrays(tmp_path / f"file{suffix}")["file"]
    assert (loaded.dtype, loaded.tolist()) == (array.dtype, array.tolist())
    assert len(list(tmp_path.iterdir())) == 1


def test_pickles_are_refused(tmp_path):
    np.save(tmp_path / "x.npy", np.array([{}]))
    with pytest.raises(rx.Error, match="never loaded"):
        load_arrays(tmp_path / "x.npy")


def test_results_are_named_by_their_place():
    assert list(flatten((np.ones(1), (np.ones(1), (2, 3))))) == ["output_0", "output_1_0", "output_1_1"]
