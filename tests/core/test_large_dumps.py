"""A large dump is worked on without its tensors' text, which must come back exactly. Here 4 KB is large."""

import io
import tracemalloc

import numpy as np
import pytest
from support.cli import invoke

import relaxscript as rx
from relaxscript import limits
from relaxscript.ir import abridging

WEIGHT = np.random.default_rng(0).random(3001, "f")


def module_with(weight):
    builder, x = rx.BlockBuilder(), rx.Var("x", rx.TensorType((1,), "float32"))
    with builder.function("main", [x]):
        builder.emit_func_output(builder.emit(rx.op.add(x, rx.const(weight))))
    return builder.get()


TEXT = module_with(WEIGHT).script()
BLOCK = TEXT.split('"""')[1]
AS_TVM_ESCAPES_IT = TEXT.replace(BLOCK, BLOCK.replace("/", "\\\\/").replace('"', '\\"'))


@pytest.fixture(autouse=True)
def small_sizes(monkeypatch):
    monkeypatch.setattr(abridging, "LARGE_TEXT", 4000)
    monkeypatch.setattr(abridging, "_PIECE", 999)
    monkeypatch.setattr(limits, "FILE_CHARACTERS", 8000)


@pytest.mark.parametrize("text", [TEXT, AS_TVM_ESCAPES_IT, f"\ufeff# é\r\n{TEXT}"], ids=range(3))
def test_constants_do_not_count_toward_the_size_of_a_file(tmp_path, text):
    path = tmp_path / "a.rx"
    path.write_bytes(text.encode())
    for module in rx.load(path), rx.parse(text):
        assert rx.run(module, "main", np.zeros(1, "f")).tolist() == WEIGHT.tolist()
        assert module.script().endswith(TEXT)
    assert invoke("check", str(path)).exit_code == 0


@pytest.mark.parametrize("text", [TEXT, AS_TVM_ESCAPES_IT], ids=range(2))
def test_commands_write_the_constants_back(tmp_path, text):
    untidy, path = text.replace("R.add(x, ", "R.add( x,"), tmp_path / "a.rx"
    path.write_text(untidy)
    assert rx.format_script(untidy) == invoke("fmt", str(path)).stdout == text
    assert invoke("upgrade", str(path)).stdout == untidy
    assert invoke("fmt", "--canonical", str(path)).stdout == TEXT
    assert invoke("fmt", "--write", str(path)).exit_code == 0
    assert path.read_text() == text


def test_one_element_makes_a_difference(tmp_path):
    other = WEIGHT.copy()
    other[2000] += 1
    (tmp_path / "a.rx").write_text(TEXT)
    (tmp_path / "b.rx").write_text(AS_TVM_ESCAPES_IT)
    (tmp_path / "c.rx").write_text(module_with(other).script())
    assert [invoke("diff", f"{tmp_path}/a.rx", f"{tmp_path}/{name}.rx").exit_code for name in "bc"] == [0, 1]


@pytest.mark.parametrize("text", [TEXT, AS_TVM_ESCAPES_IT], ids=range(2))
@pytest.mark.parametrize("damage", ["", "=", "/", "\\/", "\\", '"', "\n", "é", "AA=="])
def test_any_text_comes_back_exactly(monkeypatch, text, damage):
    monkeypatch.setattr(limits, "FILE_CHARACTERS", 10**6)
    start = text.index("P6G0")
    for at in [*range(start, len(text), 487), *range(text.index('"', start) - 6, text.index('"', start))]:
        for damaged in text[:at] + damage + text[at + 1 :], text[:at] + damage:
            assert abridging.whole(abridging.abridged(damaged)) == damaged


def test_a_record_that_lost_its_end_is_reported_by_its_size():
    end = TEXT.index('"', TEXT.index("P6G0"))
    with pytest.raises(rx.Error, match=r"1:12.*needs 12,004 bytes, but the block has 11,976"):
        rx.parse(TEXT[: end - 40] + TEXT[end:])


def test_other_text_is_still_limited():
    with pytest.raises(rx.Error, match="past the limit of 8,000"):
        rx.parse(TEXT + "# comment\n" * 1000)


def test_reading_takes_little_more_memory_than_the_constants():
    weight = np.arange(2**18, dtype="f")
    file = io.BytesIO(module_with(weight).script().encode())
    tracemalloc.start()
    try:
        abridging.read_abridged(file.read)
        assert tracemalloc.get_traced_memory()[1] < 1.4 * weight.nbytes
    finally:
        tracemalloc.stop()
