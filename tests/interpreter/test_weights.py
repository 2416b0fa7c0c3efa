"""Weight files: each format, what is wrong with a damaged one, and how they fill a packed tuple."""

import json
import mmap
import tracemalloc
import zipfile

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file
from support.cli import invoke
from support.weights import TVM_PARAMS, WEIGHTS, WRITERS, write_cache, write_sharded

import relaxscript as rx
from relaxscript.debug.program import Program
from relaxscript.interpreter import values
from relaxscript.interpreter.inputs import Inputs, gather, stored_arrays
from relaxscript.interpreter.inputs.stored_arrays import MAPPED_BYTES


def edit(path, change):
    index = json.loads(path.read_text())
    change(index)
    path.write_text(json.dumps(index))


def contents(arrays):
    return [(key, array.dtype, array.tolist()) for key, array in arrays.items()]


def refusal(action, *args, **options):
    with pytest.raises(rx.Error) as caught:
        action(*args, **options)
    first = caught.value.diagnostics[0]
    return f"{first.code}: {first.message}"


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
def test_a_file_or_its_folder_gives_the_weights_in_stored_order(tmp_path, write):
    assert contents(rx.load_weights(write(tmp_path, WEIGHTS))) == contents(WEIGHTS)
    assert contents(rx.load_weights(tmp_path)) == contents(WEIGHTS)


def test_a_parameter_dict_is_known_by_its_content(tmp_path):
    (tmp_path / "weights").write_bytes(TVM_PARAMS)
    expected = {"a": np.int16([1, -2]), "b": np.array([0.5, 6, -1], ml_dtypes.float4_e2m1fn)}
    assert contents(rx.load_weights(tmp_path / "weights")) == contents(expected)


def test_an_index_may_have_a_byte_order_mark(tmp_path):
    index = write_cache(tmp_path, WEIGHTS)
    index.write_text(index.read_text(), encoding="utf-8-sig")
    assert contents(rx.load_weights(index)) == contents(WEIGHTS)


def test_tied_weights_are_one_array(tmp_path):
    embedding = {"model.embed_tokens.weight": WEIGHTS["up.w"]}
    notes = {"head": "model.embed_tokens.weight", "format": "pt"}
    save_file(embedding, tmp_path / "model.safetensors", notes)
    for is_tied, names in (True, ["head", "lm_head.weight"]), (False, ["head"]):
        (tmp_path / "config.json").write_text(json.dumps({"tie_word_embeddings": is_tied}))
        weights = rx.load_weights(tmp_path)
        assert list(weights) == [*embedding, *names]
        assert len(set(map(id, weights.values()))) == 1


@pytest.mark.parametrize(
    "place", ["../x.bin", "sub/../../x.bin", "..\\x.bin", "C:x.bin", "{}/x.bin", "link.bin"]
)
def test_a_shard_may_not_leave_its_folder(tmp_path, place):
    index, place = write_cache(tmp_path / "model", WEIGHTS), place.format(tmp_path)
    (tmp_path / "model/params_shard_0.bin").rename(tmp_path / "x.bin")
    (tmp_path / "model/link.bin").symlink_to("../x.bin")
    edit(index, lambda index: index["records"][0].update(dataPath=place))
    reason = f"the shard {place}, which holds `up.w`, lies outside the index's folder"
    assert refusal(rx.load_weights, index) == f"unreadable-file: cannot read {index}: {reason}"


@pytest.mark.parametrize("write", [write_cache, write_sharded])
def test_a_snapshot_of_links_to_blobs_is_read(tmp_path, write):
    snapshot = tmp_path / "snapshots/abc"
    snapshot.mkdir(parents=True)
    (tmp_path / "blobs").mkdir()
    write(snapshot, WEIGHTS)
    for number, file in enumerate(list(snapshot.iterdir())):
        file.rename(tmp_path / f"blobs/{number}")
        file.symlink_to(f"../../blobs/{number}")
    assert contents(rx.load_weights(snapshot)) == contents(WEIGHTS)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"shape": [2, 4]}, "`gate.w` of shape (2, 4) and dtype float32 needs 32 bytes, but has 24"),
        ({"shape": [-2, -3]}, 'expected whole numbers that are not negative in the "shape" of `gate.w`'),
        ({"byteOffset": 20}, "`gate.w` overlaps `up.w`"),
        ({"byteOffset": 2**40}, "`gate.w` ends at byte 1,099,511,627,800, but the file has 51"),
        ({"byteOffset": None}, 'for the "byteOffset" of `gate.w`'),
        ({"name": "up.w"}, "it has two tensors called `up.w`"),
        ({"format": "zip"}, '`gate.w` has the format "zip"'),
        ({"dtype": "object"}, "has the dtype object, which no array can hold"),
    ],
)
def test_a_wrong_record_is_named(tmp_path, change, reason):
    edit(write_cache(tmp_path, WEIGHTS), lambda index: index["records"][0]["records"][1].update(change))
    message = refusal(rx.load_weights, tmp_path)
    assert reason in message and str(tmp_path) in message


@pytest.mark.parametrize("write", list(WRITERS.values())[:-1])
def test_a_truncated_file_names_the_tensor(tmp_path, write):
    write(tmp_path, WEIGHTS)
    last = max(path for path in tmp_path.iterdir() if path.suffix != ".json")
    last.write_bytes(last.read_bytes()[:-1])
    message = refusal(rx.load_weights, tmp_path)
    assert message.startswith(f"unreadable-file: cannot read {last}: ") and "`q`" in message


def test_an_index_must_agree_with_its_shards(tmp_path):
    index = write_sharded(tmp_path, WEIGHTS)
    (tmp_path / "model-2.safetensors").unlink()
    assert "model-2.safetensors: `q`: No such file" in refusal(rx.load_weights, index)
    edit(index, lambda index: index["weight_map"].update(q="model-0.safetensors"))
    assert "it puts `q` in model-0.safetensors, which has no such tensor" in refusal(rx.load_weights, index)


def test_files_that_are_not_weights_say_what_they_are(tmp_path):
    assert "it has no tensor-cache.json" in refusal(rx.load_weights, tmp_path)
    (tmp_path / "a.safetensors").write_text("version https://git-lfs.github.com/spec/v1\n")
    assert "Git LFS pointer" in refusal(rx.load_weights, tmp_path)
    with zipfile.ZipFile(tmp_path / "a.pt", "w") as archive:
        archive.writestr("a/data.pkl", "")
    assert "it is a PyTorch checkpoint" in refusal(rx.load_weights, tmp_path / "a.pt")


WRITES_ITS_INPUT = """
@I.ir_module
class Module:
    @T.prim_func
    def fill(a: T.Buffer(("n",), "float32")):
        a[0] = T.float32(7)
"""


@pytest.mark.parametrize("name", ["w.safetensors", "w.npy", "tensor-cache.json"])
def test_a_large_file_is_mapped_and_never_changes(tmp_path, name):
    zeros = np.zeros(MAPPED_BYTES // 4, "f")
    save_file({"w": zeros}, tmp_path / "w.safetensors")
    np.save(tmp_path / "w.npy", zeros)
    write_cache(tmp_path, {"w": zeros})
    weight = rx.load_weights(tmp_path / name)["w"]
    memory = values.owner(weight)
    assert isinstance(getattr(memory, "obj", memory), mmap.mmap)
    rx.run(rx.parse(WRITES_ITS_INPUT), "fill", weight)
    assert (weight[0], rx.load_weights(tmp_path / name)["w"][0]) == (7, 0)


def test_a_misaligned_tensor_is_copied(tmp_path):
    write_cache(tmp_path, {"q": WEIGHTS["q"], "w": np.ones(MAPPED_BYTES // 4, "f")})
    weight = rx.load_weights(tmp_path)["w"]
    assert weight.flags.aligned and weight.min() == 1


def packed(*arrays, more="", listing=None):
    fields = ", ".join(f'R.Tensor({array.shape}, "{array.dtype}")' for array in arrays)
    text = f"@R.function\ndef main(p: R.Tuple({fields}){more.format(fields)}):\n    return p[0]\n"
    if listing:
        listed = json.dumps({"params": [{"name": name} for name in listing]})
        text += f"@R.function\ndef _metadata():\n    return R.str({listed!r})\n"
    return rx.parse(text)


def test_named_weights_fill_a_tuple_in_stored_order(tmp_path):
    write_cache(tmp_path, WEIGHTS)
    inputs = Inputs(packed(*WEIGHTS.values()), "main", files=[tmp_path])
    assert contents(dict(zip(WEIGHTS, inputs.draw()["p"], strict=True))) == contents(WEIGHTS)
    assert [note.message for note in inputs.notes()] == [
        f"Filled `p` from {tmp_path} in stored order: up.w, gate.w, q"
    ]


def test_an_item_that_is_named_wins_over_the_order(tmp_path):
    write_cache(tmp_path, WEIGHTS)
    np.save(tmp_path / "p_2.npy", np.uint8([9, 9, 9]))
    up, _, q = gather(packed(*WEIGHTS.values()), files=[tmp_path / "p_2.npy", tmp_path])["p"]
    assert (up.sum(), q.sum()) == (15, 27)


def test_weights_that_do_not_fit_are_never_replaced_by_random_ones(tmp_path):
    write_cache(tmp_path, WEIGHTS)
    up, gate, q = WEIGHTS.values()
    message = refusal(gather, packed(up, gate.T, q), files=[tmp_path], random=True)
    assert message.startswith("shape-mismatch") and f"for `p_1`, which is `gate.w` of {tmp_path}" in message
    message = refusal(gather, packed(up, gate), files=[tmp_path], random=True)
    assert message == f"type-mismatch: `p` has 2 items, but {tmp_path} has 3 for it"


def test_one_of_two_tuples_must_be_named(tmp_path):
    write_cache(tmp_path, WEIGHTS)
    module = packed(*WEIGHTS.values(), more=", r: R.Tuple({})")
    assert "fit both `p` and `r`" in refusal(gather, module, files=[tmp_path], random=True)
    assert gather(module, named={"r": tmp_path}, random=True)["r"][0].tolist() == WEIGHTS["up.w"].tolist()


@pytest.mark.parametrize("count", [1, 2])
def test_a_tuple_may_hold_a_tied_weight_once_or_twice(tmp_path, count):
    save_file({"w": WEIGHTS["q"]}, tmp_path / "a.safetensors", {"head": "w"})
    items = gather(packed(*[WEIGHTS["q"]] * count), files=[tmp_path])["p"]
    assert [item.tolist() for item in items] == [[1, 2, 3]] * count


def test_layers_that_were_sorted_as_text_need_the_modules_list(tmp_path):
    layers = {f"layers.{i}.w": np.int32([i]) for i in range(11)}
    save_file(layers, tmp_path / "a.safetensors")
    assert "`layers.10.w` before `layers.2.w`" in refusal(gather, packed(*layers.values()), files=[tmp_path])
    items = gather(packed(*layers.values(), listing=layers), files=[tmp_path])["p"]
    assert np.concatenate(items).tolist() == list(range(11))


def test_weights_of_one_type_are_not_ordered_by_the_alphabet(tmp_path):
    weights = {"q_proj": np.int32([0]), "k_proj": np.int32([1])}
    save_file(weights, tmp_path / "a.safetensors")
    module = packed(*weights.values())
    assert "`k_proj` and `q_proj` have the same type" in refusal(gather, module, files=[tmp_path])
    assert np.concatenate(gather(module, named={"p": tmp_path})["p"]).tolist() == [1, 0]
    save_file({"w1": np.int32([1]), "w0": np.int32([0])}, tmp_path / "a.safetensors")
    assert np.concatenate(gather(module, files=[tmp_path])["p"]).tolist() == [0, 1]


def test_a_large_tensor_that_overtook_others_goes_back_to_its_place(tmp_path):
    # With a cap of 1 MiB, TVM writes `second` while the others wait for their shard to fill.
    first, second, norm = np.full(600_000, 1, "int8"), np.full(600_000, 2, "int8"), np.int8([3])
    write_cache(tmp_path, {"second": second}, {"first": first, "norm": norm}, md5sum="")
    assert [item[0] for item in gather(packed(first, second, norm), files=[tmp_path])["p"]] == [1, 2, 3]


def test_a_dtype_that_is_unknown_is_named_when_a_tuple_is_filled(tmp_path):
    index = write_cache(tmp_path, {"q": WEIGHTS["q"]}, md5sum="")
    edit(index, lambda index: index["records"][0]["records"][0].update(dtype="uintB8"))
    assert f"`q` in {tmp_path}" in refusal(gather, packed(WEIGHTS["q"]), files=[tmp_path])


def test_a_copy_that_cannot_fit_is_refused_before_it_is_made(tmp_path, monkeypatch):
    write_cache(tmp_path, {"w": np.zeros(MAPPED_BYTES, "f")}, format="f32-to-bf16")
    monkeypatch.setattr(stored_arrays, "free_memory", lambda: MAPPED_BYTES)
    assert refusal(rx.load_weights, tmp_path).startswith(
        "out-of-memory: there is not enough memory for `w` in"
    )


def test_an_output_never_overwrites_a_shard(tmp_path):
    write_sharded(tmp_path, WEIGHTS)
    (tmp_path / "a.rx").write_text(packed(*WEIGHTS.values()).script())
    refused = invoke(
        "run", f"{tmp_path}/a.rx", "--inputs", str(tmp_path), "-o", f"{tmp_path}/model-1.safetensors"
    )
    assert refused.exit_code == 2 and "would overwrite the input" in refused.stderr


@pytest.mark.parametrize("first", ["v = w", 'R.call_packed("vm.builtin.check_tensor_info", w, 1, R.str(""))'])
def test_a_comparison_copies_no_weight_that_is_only_read(first):
    weight = np.zeros(2**22, "f")
    head = f'@R.function(pure=False)\ndef main(w: R.Tensor({weight.shape}, "float32")):'
    module = rx.parse(f"{head}\n    {first}\n    return R.sum(w)")
    program = Program(rx.Interpreter(module), "main")
    tracemalloc.start()
    try:
        assert program.observe({"w": weight}).changed == {}
        assert tracemalloc.get_traced_memory()[1] < weight.nbytes / 2
    finally:
        tracemalloc.stop()
