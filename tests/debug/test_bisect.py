"""Bisecting folders that are laid out as TVM's DumpIR leaves them."""

import os

import numpy as np
import pytest

import relaxscript as rx
from relaxscript.debug import bisect
from relaxscript.debug.bisection import search

HEAD = "# from tvm.script import ir as I\n\n@I.ir_module\nclass Module:\n"
EMPTY = HEAD + "    pass"
SOURCE = """
    @R.function
    def main(x: R.Tensor((8,), "float32")):
        y = R.multiply(x, R.const(0.375, "float32"))
        z = R.multiply(y, R.const(0.375, "float32"))
        out = R.flip(z, axis=0)
        return out
"""
SCALE = """
    @T.prim_func(s_tir=True)
    def scale(a: T.Buffer((8,), "float32"), b: T.Buffer((8,), "float32")):
        for i in range(8):
            b[i] = a[i] * T.float32(0.375)
"""
FLIP = """
    @T.prim_func(s_tir=True)
    def flip(a: T.Buffer((8,), "float32"), b: T.Buffer((8,), "float32")):
        with T.launch_thread("blockIdx.x", 1) as block:
            tile = T.alloc_buffer((8,), "float32", scope="shared")
            with T.launch_thread("threadIdx.x", 8) as t:
                tile[t] = a[t]
                T.evaluate(0)
                b[t] = tile[7 - t]
"""
MAIN = """
    @R.function
    def main(x: R.Tensor((8,), "float32")):
        cls = Module
        y = R.call_tir(cls.scale, (x,), out_ty=R.Tensor((8,), "float32"))
        z = R.call_tir(cls.scale, (y,), out_ty=R.Tensor((8,), "float32"))
        out = R.call_tir(cls.flip, (z,), out_ty=R.Tensor((8,), "float32"))
        return out
"""
PACKED = """
    @T.prim_func(s_tir=True)
    def scale(handle: T.handle, args: T.handle):
        T.func_attr({"calling_conv": 1})
        T.no_reader_knows_this(args)
"""
BARRIER = 'T.tvm_storage_sync("shared")'
SYNCED = FLIP.replace("T.evaluate(0)", BARRIER)
FOREIGN = SCALE.replace("scale", "tir_function").replace("0.375", "9.0")


def respelt(text, times):
    """The same program in another text."""
    return text.replace("for i in", f"for i{times} in").replace("[i]", f"[i{times}]")


def pipeline():
    return [
        ("Normalize", HEAD + SOURCE),
        ("Dispatch", HEAD + SOURCE),
        ("LegalizeOps", HEAD + SCALE + FLIP + MAIN),
        ("tirx.BindTarget", HEAD + FOREIGN),
        ("tirx.MakePackedAPI", HEAD + PACKED.replace("scale", "tir_function")),
        ("FoldConstant", HEAD + respelt(SCALE, 1) + FLIP + MAIN),
        ("NormalizeGlobalVar", EMPTY),
        ("AttachGlobalSymbol", HEAD + respelt(SCALE, 2) + FLIP + MAIN),
        ("tirx.BindTarget", HEAD + respelt(SCALE, 2) + FLIP),
        ("tirx.FlattenBuffer", HEAD + respelt(SCALE, 3) + FLIP),
        ("tirx.UnrollLoop", HEAD + respelt(SCALE, 4) + FLIP),
        ("tirx.StmtSimplify", HEAD + respelt(SCALE, 5) + FLIP),
        ("s_tir.ThreadSync", HEAD + respelt(SCALE, 5) + SYNCED),
        ("s_tir.InferFragment", HEAD + respelt(SCALE, 6) + SYNCED),
        ("tirx.MakePackedAPI", HEAD + PACKED),
    ]


def planted(stages, old, new, first, last=99):
    return [(n, text.replace(old, new) if first <= i <= last else text) for i, (n, text) in enumerate(stages)]


def replaced(stages, index, text):
    return [(name, text if i == index else own) for i, (name, own) in enumerate(stages)]


@pytest.fixture
def dump(tmp_path):
    def write(stages, start=0):
        for number, (name, text) in enumerate(stages, start):
            (tmp_path / f"{number:03d}_{name}.py").write_text(text)
        return tmp_path

    return write


@pytest.fixture(params=["in order", "by halving"])
def either_way(request, monkeypatch):
    if request.param == "by halving":
        monkeypatch.setattr(search, "_LITTLE_TEXT", 0)


def number(path):
    return int(os.path.basename(path).split("_")[0])


def outcomes(found):
    return {number(stage.path): stage.outcome for stage in found.stages}


def warnings(found):
    return [(d.code, number(d.path)) for d in found.diagnostics if d.severity == "warning"]


@pytest.mark.usefixtures("either_way")
def test_a_clean_compile_has_every_stage_judged(dump):
    found = bisect(dump(pipeline()))
    assert found.outcome == "agree"
    assert outcomes(found) == {0: "reference"} | dict.fromkeys([2, 5, 7, 8, 9, 10, 11, 12, 13], "agree")
    assert list(map(number, found.stages[0].repeats)) == [1]
    assert warnings(found) == [("packed-stage", 14)]
    assert any("2 files from 003_tirx.BindTarget.py on hold other" in d.message for d in found.diagnostics)


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("first", [1, 2, 5, 7, 8, 9, 10, 11, 12, 13])
def test_a_wrong_constant_is_blamed_on_its_pass(dump, first):
    found = bisect(dump(planted(pipeline(), "0.375", "0.5", first)))
    assert number(found.diagnostics[0].path) == number(found.blame.path) == first
    assert found.blame.passes == (pipeline()[first][0],)
    assert found.blame.function == ("main" if first == 1 else "scale")
    assert found.blame.cause.step.operation == ("multiply" if first == 1 else "scale")
    if first != 2:
        assert "`0.375` → `0.5`" in str(found.blame.changes[0])


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("first", [12, 13])
def test_barriers_are_needed_from_thread_sync_on(dump, first):
    found = bisect(dump(planted(pipeline(), BARRIER, "T.evaluate(0)", first)))
    assert (number(found.blame.path), found.blame.function) == (first, "flip")
    assert (found.diagnostics[1].code, number(found.diagnostics[1].path)) == ("race", first)


def test_dynamic_shared_memory_waits_for_the_second_thread_sync(dump):
    stages = planted(pipeline(), '"shared"', '"shared.dyn"', 0)
    stages.insert(12, ("s_tir.ThreadSync", stages[11][1]))
    assert bisect(dump(stages)).outcome == "agree"


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize(("first", "last", "mended"), [(9, 9, 10), (5, 5, 7), (5, 9, 10)])
def test_a_fault_that_a_later_pass_hides_is_found(dump, first, last, mended):
    folder = dump(planted(pipeline(), "0.375", "0.5", first, last))
    assert number(bisect(folder).blame.path) == first
    found = bisect(folder, every=True)
    assert [number(blame.path) for blame in found.blames] == [first]
    assert [number(d.path) for d in found.diagnostics if d.code == "fault-hidden"] == [mended]


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize(("first", "second"), [(5, 7), (5, 10), (9, 11)])
def test_each_of_two_faults_is_blamed(dump, first, second):
    folder = dump(planted(planted(pipeline(), "0.375", "0.5", first), "7 - t", "t", second))
    assert [number(blame.path) for blame in bisect(folder).blames] == [first]
    found = bisect(folder, every=True)
    assert [(number(b.path), b.function) for b in found.blames] == [(first, "scale"), (second, "flip")]
    assert {outcome for stage, outcome in outcomes(found).items() if stage >= first} == {"differ"}


@pytest.mark.usefixtures("either_way")
def test_a_kernel_that_is_wrong_only_on_its_second_call_is_found(dump):
    def stage(kernel, main=""):
        return HEAD + kernel + main.replace("cls.flip", "cls.scale")

    main = MAIN.replace("(x,)", "(R.abs(x),)").replace("(y,)", "(R.negative(y),)")
    wrong = SCALE.replace("a[i] *", "T.fabs(a[i]) *")
    stages = [
        stage(SCALE, main),
        stage(SCALE),
        stage(respelt(SCALE, 1)),
        stage(wrong),
        stage(respelt(wrong, 2)),
    ]
    assert number(bisect(dump([("Pass", text) for text in stages])).blame.path) == 3


def test_an_output_that_is_left_unwritten_is_found(dump):
    found = bisect(dump(planted(pipeline(), "range(8)", "range(7)", 10)))
    assert (number(found.blame.path), found.diagnostics[1].code) == (10, "undefined-value")


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("text", ["", HEAD + SCALE.replace("a[i]", "c[i]") + FLIP, "\0"])
def test_a_stage_that_cannot_be_read_widens_the_blame(dump, text):
    found = bisect(dump(replaced(pipeline(), 10, text)))
    assert (found.outcome, outcomes(found)[10]) == ("unproved", "unproved")
    assert warnings(found)[0][1] == 10
    found = bisect(dump(replaced(planted(pipeline(), "0.375", "0.5", 10), 10, text)))
    assert (number(found.blame.path), number(found.blame.previous)) == (11, 9)
    assert "one of the passes `tirx.UnrollLoop`, `tirx.StmtSimplify`" in found.diagnostics[0].message


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD + SCALE, "it has no kernel `flip`"),
        (
            HEAD + SCALE + FLIP + FOREIGN,
            "nothing in 007_AttachGlobalSymbol.py calls its kernel `tir_function`",
        ),
        (HEAD + SCALE.replace('"float32")):', '"float32"), n: T.int32):') + FLIP, "takes other parameters"),
    ],
)
def test_a_kernel_that_the_host_cannot_call_is_not_judged(dump, text, message):
    found = bisect(dump(replaced(pipeline(), 10, text)))
    assert found.outcome == "unproved"
    assert message in found.diagnostics[0].message


def test_the_first_stage_may_be_wrong_by_itself(dump):
    found = bisect(dump(planted(pipeline(), "range(8)", "range(7)", 0)[2:]))
    assert (number(found.blame.path), found.blame.previous) == (0, None)
    assert "is wrong by itself" in found.diagnostics[0].message


def test_a_first_stage_that_cannot_run_gives_way_to_the_next(dump):
    stages = planted(planted(pipeline(), "R.flip", "R.flop", 0, 1), "0.375", "0.5", 9)
    found = bisect(dump(stages))
    assert (outcomes(found)[0], outcomes(found)[2], number(found.blame.path)) == ("unproved", "reference", 9)


def test_device_kernels_are_judged_apart_from_the_packed_host(dump):
    device = """
    @T.prim_func(s_tir=True)
    def scale_kernel(p: T.handle("float32"), q: T.handle("float32")):
        T.func_attr({"calling_conv": 2})
        a = T.decl_buffer((8,), data=p)
        b = T.decl_buffer((8,), data=q)
        with T.launch_thread("threadIdx.x", 8) as t:
            b[t] = a[t] * T.float32(0.375)
"""
    launch = 'T.call_ffi_kernel("scale_kernel", a.data, b.data, 8, launch_params=["threadIdx.x"])'
    host = SCALE[: SCALE.index("for i")] + launch + "\n"
    stages = [
        *pipeline()[:-1],
        ("tirx.SplitHostDevice", HEAD + host + device + SYNCED),
        ("tirx.MakePackedAPI", HEAD + PACKED + device),
        ("tirx.Filter", HEAD + PACKED),
        ("tirx.Filter", HEAD + device),
        ("tirx.LowerIntrin", HEAD + device.replace("0.375", "0.5")),
    ]
    found = bisect(dump(stages))
    assert [outcomes(found)[i] for i in (14, 15, 17, 18)] == ["agree", *["agree in part"] * 2, "differ"]
    assert "`0.375` → `0.5`" in str(found.blame.changes[0])


def test_a_compile_without_relax_is_judged_on_its_kernels(dump):
    found = bisect(dump(planted(pipeline(), "0.375", "0.5", 11)[8:]))
    assert found.blame.passes == ("tirx.StmtSimplify",)


def test_several_compiles_are_judged_each_by_itself(dump):
    other = planted(pipeline(), "0.375", "2.0", 0)
    assert bisect(dump(pipeline() + other)).outcome == "agree"
    assert number(bisect(dump(pipeline() + planted(other, "2.0", "3.0", 9))).blame.path) == 24


def test_numbers_go_past_999(dump):
    folder = dump(planted(pipeline(), "0.375", "0.5", 9), start=995)
    assert number(bisect(folder).blame.path) == 1004
    assert number(bisect(sorted(map(str, folder.iterdir()))).blame.path) == 1004


def test_the_files_of_an_earlier_compile_are_passed_over(dump):
    folder = dump([(f"Old{name}", text) for name, text in planted(pipeline(), "0.375", "0.5", 9)])
    for file in folder.iterdir():
        os.utime(file, (0, 0))
    found = bisect(dump(pipeline()[:9]))
    assert found.outcome == "agree"
    assert "15 files were passed over" in found.diagnostics[0].message
    for file in folder.iterdir():
        os.utime(file, (0, 0))
    with pytest.raises(rx.Error, match="several compiles, such as 000_Normalize.py and 000_OldNormalize.py"):
        bisect(folder)


def test_what_is_left_behind_a_compile_that_crashed_is_not_blamed(dump):
    folder = dump(planted(pipeline(), "0.375", "0.5", 0))
    for file in folder.iterdir():
        os.utime(file, (0, 0))
    found = bisect(dump(pipeline()[:9]))
    assert (found.outcome, warnings(found)) == ("unproved", [("stages-skipped", 9)])


@pytest.mark.parametrize("first", [3, 7])
def test_kernels_are_judged_alone_if_their_caller_cannot_run(dump, first):
    stages = planted(pipeline(), "def main(", "def decode(cache: R.Any, ", 0)[2:]
    other = "\n    @R.function\n    def other(x: R.Tensor((2,), 'float32')):\n        return R.exp(x)\n"
    stages = planted(stages, "return out\n", "return out\n" + other, 0)
    found = bisect(dump(stages))
    assert (found.outcome, outcomes(found)[3]) == ("unproved", "agree in part")
    assert number(bisect(dump(planted(stages, "0.375", "0.5", first))).blame.path) == first


def with_constant(stages):
    omitted = 'R.call_tir(cls.scale, (metadata["ir.GenericConst"][0],), out_ty=R.Tensor((8,), "float32"))'
    return planted(stages, "        return out", f"        w = {omitted}\n        return (out, w)", 0)[2:]


@pytest.mark.parametrize("first", [3, 7])
def test_omitted_constants_are_made_up(dump, first):
    found = bisect(dump(with_constant(pipeline())))
    assert (found.outcome, warnings(found)[0]) == ("unproved", ("omitted-constant", 0))
    assert [outcomes(found)[i] for i in (0, 3, 7)] == ["reference", "agree in part", "agree"]
    assert number(bisect(dump(planted(with_constant(pipeline()), "0.375", "0.5", first))).blame.path) == first


def test_folding_into_an_omitted_constant_is_not_blamed(dump):
    stages = with_constant(pipeline())
    call = stages[0][1].split("w = ")[1].split("\n")[0]
    stages = planted(
        stages, f"w = {call}", 'w: R.Tensor((8,), "float32") = metadata["ir.GenericConst"][0]', 3
    )
    found = bisect(dump(stages))
    assert (found.outcome, outcomes(found)[3], outcomes(found)[5]) == (
        "unproved",
        "unproved",
        "agree in part",
    )
    assert "may have folded" in found.diagnostics[0].message


TWO_CONSTANTS = """
    @R.function
    def main(x: R.Tensor((8,), "float32")):
        a: R.Tensor((8,), "float32") = metadata["ir.GenericConst"][0]
        b: R.Tensor((8,), "float32") = metadata["ir.GenericConst"][1]
        y = R.add(x, a)
        out = R.multiply(y, b)
        return out
"""
RENUMBERED = TWO_CONSTANTS.replace("(x, a)", "(x, b)").replace("R.multiply(y, b)", "R.multiply(R.abs(a), y)")


@pytest.mark.parametrize(
    ("name", "op", "outcome"),
    [("Mine", "add", "agree in part"), ("Mine", "subtract", "unproved"), ("FuseOps", "subtract", "differ")],
)
def test_renumbered_constants_are_no_excuse(dump, name, op, outcome):
    stages = [("Normalize", HEAD + TWO_CONSTANTS), (name, HEAD + RENUMBERED.replace("add", op))]
    assert outcomes(bisect(dump(stages)))[1] == outcome


def test_a_constants_type_may_come_from_an_earlier_stage(dump):
    viewed = TWO_CONSTANTS.replace(
        'metadata["ir.GenericConst"][0]', 'R.reshape(metadata["ir.GenericConst"][0], (8,))'
    )
    found = bisect(dump([("Normalize", HEAD + TWO_CONSTANTS), ("RewriteDataflowReshape", HEAD + viewed)]))
    assert outcomes(found)[1] == "agree in part"


def test_given_inputs_are_used(dump):
    folder = dump(planted(pipeline(), "T.float32(0.375)", "T.float32(0.375) * T.Select(a[0] == 77, 2, 1)", 9))
    found = bisect(folder, given={"x": np.full(8, 77, "float32")}, random=False)
    assert number(found.blame.path) == 9
    with pytest.raises(rx.Error, match="missing-input"):
        bisect(folder, random=False)


def test_a_folder_without_dumps_is_refused(tmp_path):
    with pytest.raises(rx.Error, match="named as DumpIR does"):
        bisect(tmp_path)


def test_scripts_of_one_file_are_told_apart(tmp_path):
    module = "@I.ir_module\nclass {}:" + SOURCE
    texts = [module.format("A"), module.format("B").replace("0.375", "0.5")]
    (tmp_path / "t.py").write_text("from tvm.script import ir as I, relax as R\n" + "".join(texts))
    found = bisect([f"{tmp_path}/t.py::{name}" for name in "AB"])
    assert (found.blame.previous, found.blame.path) == (f"{tmp_path}/t.py::A", f"{tmp_path}/t.py::B")
