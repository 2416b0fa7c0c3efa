"""`--explicit-barriers` in the commands that run programs."""

import pytest
from support.cli import invoke, write

REVERSE = """
@T.prim_func
def main(A: T.Buffer((8,), "float32"), B: T.Buffer((8,), "float32")):
    S = T.alloc_buffer((8,), "float32", scope="shared")
    for t in T.thread_binding(8, thread="threadIdx.x"):
        S[t] = A[t]
        T.tvm_storage_sync("shared")
        B[t] = S[7 - t]
"""


@pytest.mark.parametrize(
    "command", ["run lost.rx --random", "diff kept.rx lost.rx --run --random", "test lost.rx"]
)
def test_a_lost_barrier_is_found_only_when_barriers_are_explicit(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("kept.rx", REVERSE)
    write("lost.rx", REVERSE.replace('T.tvm_storage_sync("shared")', "T.evaluate(0)"))
    assert invoke("test", "lost.rx", "--record", "--random").exit_code == 0
    assert invoke(*command.split()).exit_code == 0
    result = invoke(*command.split(), "--explicit-barriers")
    assert result.exit_code == 1
    assert "lost.rx:8:9" in result.output
    assert "reads `S[7]` while thread (threadIdx.x = 7)" in " ".join(result.output.split())


def test_a_reference_that_is_undefined_at_some_sizes_is_a_finding(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = """
@I.ir_module
class Module:
    @T.prim_func(private=True)
    def copy(a: T.handle, b: T.handle):
        n = T.int64()
        A = T.match_buffer(a, (n,), "float32")
        B = T.match_buffer(b, (n,), "float32")
        for i in range(LIMIT):
            B[i] = A[i]

    @R.function
    def main(x: R.Tensor(("n",), "float32")):
        n = T.int64()
        return R.call_tir(Module.copy, (x,), out_ty=R.Tensor((n,), "float32"))
"""
    short, whole = (
        write("a.rx", text.replace("LIMIT", "T.min(n, 32)")),
        write("b.rx", text.replace("LIMIT", "n")),
    )
    result = invoke("diff", short, whole, "--run", "--random")
    assert result.exit_code == 1
    assert "never writes `B[32]`" in result.output
