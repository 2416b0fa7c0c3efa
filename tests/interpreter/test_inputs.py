import subprocess
import sys
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import psutil
import pytest

import relaxscript as rx
from relaxscript.interpreter import free_memory
from relaxscript.interpreter.inputs import flatten, gather
from relaxscript.interpreter.inputs.array_files import load_weights, save_arrays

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
    loaded = load_weights(tmp_path / f"file{suffix}")["file"]
    assert (loaded.dtype, loaded.tolist()) == (array.dtype, array.tolist())
    assert len(list(tmp_path.iterdir())) == 1


@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "float8_e5m2", "float8_e8m0fnu"])
def test_safetensors_files_keep_float8(tmp_path, dtype):
    save_arrays(tmp_path / "a.safetensors", {"a": np.array([1, 2, 4], getattr(ml_dtypes, dtype))})
    loaded = load_weights(tmp_path / "a.safetensors")["a"]
    assert (loaded.dtype.name, loaded.tolist()) == (dtype, [1, 2, 4])


def test_pickles_are_refused(tmp_path):
    np.save(tmp_path / "x.npy", np.array([{}]))
    with pytest.raises(rx.Error, match="never loaded"):
        load_weights(tmp_path / "x.npy")


def test_results_are_named_by_their_place():
    assert list(flatten((np.ones(1), (np.ones(1), (2, 3))))) == ["output_0", "output_1_0", "output_1_1"]


def weights(count, size, dtype):
    params = ", ".join(f'w{i}: R.Tensor(({size},), "{dtype}")' for i in range(count))
    return f"@R.function\ndef main({params}):\n    return w0\n"


@pytest.mark.parametrize(
    ("count", "size", "dtype", "needed"),
    [(10, 2**20, "float32", "41,943,040"), (1, 2**23, "float16", "50,331,648")],
    ids=["each would fit alone", "with the float32 that it is rounded from"],
)
def test_random_inputs_must_fit_in_the_free_memory(monkeypatch, count, size, dtype, needed):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=30_000_000))
    with pytest.raises(rx.Error, match=f"need {needed} bytes, and only 30,000,000 are available") as caught:
        gather(rx.parse(weights(count, size, dtype)), random=True)
    assert str(caught.value).startswith("<string>:2:5: out-of-memory")


@pytest.mark.skipif(sys.platform != "linux", reason="these limits are Linux's")
def test_a_container_limits_the_free_memory(monkeypatch, tmp_path):
    monkeypatch.setattr(free_memory, "_CONTAINER_LIMITS", [tmp_path / "limit", tmp_path / "absent"])
    (tmp_path / "limit").write_text("max\n")
    assert free_memory.free_memory() > 0
    (tmp_path / "limit").write_text("4096\n")
    assert free_memory.free_memory() == 0


@pytest.mark.skipif(sys.platform != "linux", reason="these limits are Linux's")
def test_an_address_space_limit_refuses_random_inputs_at_once(tmp_path):
    (tmp_path / "large.rx").write_text(weights(30, 2**25, "float32"))
    command = 'ulimit -v 2000000; OPENBLAS_NUM_THREADS=1 exec "$0" -m relaxscript run large.rx --random'
    done = subprocess.run(["sh", "-c", command, sys.executable], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1
    assert "the random inputs need 4,026,531,840 bytes" in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("index", "drawn"),
    [
        ("R.where(ids < 0, ids + 4, ids)", {0, 1, 2, 3}),
        ("R.maximum(ids, ids * 0)", {0, 1, 2, 3}),
        ("ids + 2", {0, 1}),
        ('R.add(R.const(1, "int64"), ids)', {0, 1, 2}),
    ],
)
def test_an_index_is_in_range_after_it_is_adjusted(index, drawn):
    module = rx.parse(f"""
@R.function
def main(ids: R.Tensor((100,), "int64"), table: R.Tensor((4, 8), "float32")):
    return R.take(table, {index}, axis=0)
""")
    assert set(gather(module, random=True)["ids"].tolist()) == drawn


@pytest.mark.parametrize("call", ["keep(ids, out)", 'R.call_packed("keep", ids, out)'])
def test_a_domain_passes_through_a_kernel_that_is_called_directly(call):
    module = rx.parse(f"""
@T.prim_func
def keep(A: T.Buffer((100,), "int64"), B: T.Buffer((100,), "int64")):
    for i in range(100):
        B[i] = A[i]

@R.function(pure=False)
def main(ids: R.Tensor((100,), "int64"), table: R.Tensor((2,), "float32")):
    out = R.builtin.alloc_tensor(R.shape([100]), "int64", 0)
    {call}
    return R.take(table, out)
""")
    assert set(gather(module, random=True)["ids"].tolist()) == {0, 1}


def test_the_effect_token_of_an_exported_model_is_null():
    text = "@R.function\ndef main(_io: R.Any):\n    return _io\n"
    assert gather(rx.parse(text), random=True) == {"_io": None}
    with pytest.raises(rx.Error, match="the input `cache` of type R.Any cannot be made up"):
        gather(rx.parse(text.replace("_io", "cache")), random=True)
