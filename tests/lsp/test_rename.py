"""In these texts `§` stands for the name that is renamed, and `¤` for another symbol of that name."""

import pytest
from pygls.exceptions import JsonRpcException

F = "@R.function\ndef f"
RENAMED = {
    "rebound": f"{F}(¤: R.Tensor):\n    § = R.exp(¤)\n    ¤ = R.add(§, §)  # ¤\n    return ¤",
    "augmented": f"{F}(§: R.Tensor):\n    § += §\n    return §",
    "output": f"""{F}(x: R.Tensor):
    with R.dataflow():
        § = R.exp(x)
        R.output(§)
    return §""",
    "branches": f"""{F}(c: R.Tensor((), "bool"), x: R.Tensor):
    if c:
        ¤ = R.abs(x)
        § = R.exp(¤)
    elif c:
        § = x
    else:
        § = R.log(x)
    return §""",
    "TypeVar": f"""§ = TypeVar("§")
{F}(x: R.Tensor((§, 2), "int8")):
    y: R.Tensor((§, 2), "int8") = R.abs(x)
    z: R.Tensor((§, 2), "int8") = R.reshape(y, shape=(§, 2))
    return z
{F}2(x: R.Tensor((§, 2), "int8"), y: R.Tensor(("§ + 1",))):
    return x""",
    "quoted": f"""{F}(
    x: R.Tensor(("§", "olden")), y: R.Tensor(('§ * 2 + §', "T.max(§, 1)"))
) -> R.Tensor(("§", "olden")):
    § = T.int64()
    z = R.zeros((§, 2), "int8")
    return x
{F}2(x: R.Tensor(("¤", "olden"))):
    return x""",
    "repeated": f"""{F}(x: R.Tensor(("§",)), y: R.Tensor(("§",)), z: R.Tensor(("§",)), s: R.Shape(["§"])):
    return x""",
    "match_cast": f"""{F}(x: R.Tensor(ndim=2)):
    m, § = T.int64(), T.int64()
    y = R.match_cast(x, R.Tensor((m, §)))
    return R.shape([§ * m])""",
    "type parameter": f"{F}[§](x: R.Tensor((§,))):\n    return R.shape([§])",
    "scalar parameter": f'{F}(x: R.Tensor(("§ * 2",)), §: R.Prim("int64")):\n    return R.shape([§])',
    "constant": f'§ = 4\nfour = 4\n{F}(x: R.Tensor((§, four, "§ * 2"))):\n    return R.sum(x, axis=§ - 4)',
    "lambda": f"{F}(¤: R.Tensor((4, 4))):\n    return R.layout_transform(¤, index_map=lambda §, j: (j, §))",
    "local function": f"""{F}(x: R.Tensor):
    @R.function
    def §(y: R.Tensor) -> R.Tensor:
        return §(y)
    return §(x)""",
    "bare function": f"{F}(x: R.Tensor):\n    return §(x)\n@R.function\ndef §(¤: R.Tensor):\n    return ¤",
    "function": """@I.ir_module
class Module:
    @R.function
    def f(¤: R.Tensor):
        cls = Module
        return cls.§(Module.§(¤))
    @R.function
    def §(x: R.Tensor) -> R.Tensor:
        R.func_attr({"global_symbol": "§"})
        return x""",
    "module": "@I.ir_module\nclass §:\n  @R.function\n  def f() -> R.Tuple:\n    cls = §\n    return §.f()",
    "kernel": """@I.ir_module
class Module:
    @T.prim_func
    def §(A: T.Buffer((2,), "int8")):
        A[0] = T.int8(1)
    @R.function
    def f():
        return R.call_tir(Module.§, (), out_ty=R.Tensor((2,), "int8"))""",
    "buffer": """@T.prim_func
def f(a: T.handle):
    § = T.match_buffer(a, (4,), "int32")
    for i in range(4):
        with T.sblock("¤"):
            vi = T.axis.spatial(4, i)
            T.reads(§[vi])
            T.writes(§[vi])
            §[vi] += §[vi]""",
    "loop variable": """@T.prim_func
def f(A: T.Buffer((4, 4), "int32")):
    for §, j in T.grid(4, 4):
        A[§, j] = T.int32(§)
    for ¤ in range(4):
        A[¤, 0] = 0""",
    "block variable": """@T.prim_func
def f(A: T.Buffer((4, 4), "float32")):
    for i, j in T.grid(4, 4):
        with T.sblock("b"):
            §, vj = T.axis.remap("SS", [i, j])
            A[§, vj] = T.float32(§)""",
    "quoted in a kernel": """@T.prim_func
def f(A: T.Buffer(("§", 2), "int8"), B: T.Buffer((T.int64(2), "§ * 2"), "int8")):
    § = T.int64()
    A[§ - 1, 0] = T.int8(0)""",
    "kernel that a kernel calls": """@I.ir_module
class Module:
    @T.prim_func
    def f():
        Module.§(1)
        Module.§(2)
    @T.prim_func
    def §(¤: T.int32):
        T.evaluate(¤)""",
    "kernel dimension": """@T.prim_func
def f(a: T.handle):
    § = T.int64()
    A = T.match_buffer(a, (§,), "int8")
    for i in range(§):
        A[i] = T.int8(0)""",
}


@pytest.mark.parametrize("text", RENAMED.values(), ids=RENAMED)
def test_from_any_of_its_places(editor, text):
    text = text.replace("¤", "old")
    for at in (at for at, letter in enumerate(text) if letter == "§"):
        if text[:at].endswith(('TypeVar("', 'symbol": "')):
            continue
        editor.open(f"{text[:at]}${text[at:]}".replace("§", "old"))
        assert editor.diagnostics() == []
        assert editor.under(editor.ask("prepareRename")) == "old"
        [edits] = editor.ask("rename", new_name="né").changes.values()
        assert editor.edited(edits) == text.replace("§", "né")


PAIR = f"{F}(a: R.Tensor, b: R.Tensor):\n    $c = R.exp(a)\n    return R.add(c, b)"


@pytest.mark.parametrize(
    ("text", "name", "message"),
    [
        (PAIR, "b", "renaming `c` to `b` would mix it up with another `b`"),
        (PAIR, "2x", "`2x` is not a valid name"),
        (PAIR, "a.b", "`a.b` is not a valid name"),
        (PAIR, "lambda", "`lambda` is not a valid name"),
        (PAIR, "R", "`R` is the name of a dialect"),
        (PAIR[:-1], "d", "fix the error on line 4 first"),
        (PAIR.replace("$", "").replace("R.exp", "R.e$xp"), "d", "only a variable"),
        (PAIR.replace("$", "").replace("(a:", "($a:"), "b", "error on line 2: the parameter `b` is repeated"),
        (f'{F}(x: R.Tensor(("$n", "m"))):\n    return x', "m", "would mix it up with another `m`"),
        (
            f'size = ("n",)\n{F}(x: R.Tensor(size), y: R.Tensor(("$n",))):\n    return x',
            "m",
            "would change the program",
        ),
        (
            f'{F}$(x: R.Tensor):\n    return R.call_pure_packed("f", x, ty_args=R.Tensor)',
            "g",
            'by the string "f"',
        ),
    ],
)
def test_refusals(editor, text, name, message):
    with pytest.raises(JsonRpcException) as refusal:
        editor.open(text).ask("rename", new_name=name)
    assert message in refusal.value.message
