"""Random modules as a compiler leaves them: scheduled kernels, allocations, and calls of the host.

They are for reading and printing; most need a host to run.
"""

import re

from support.choices import AWKWARD_INTEGERS, Choices, written
from support.programs import Program, indented

# `x` is a tensor of type {ty}, and `closure` and `storage` are of any type.
CALLS = [
    "R.call_tir(cls.kernel, (x,), {ty})",
    "R.call_tir_inplace(cls.kernel, (x, x), [1], {ty})",
    "R.call_tir_with_grad(cls.kernel, (x,), {ty}, {string}, {{{string}: {real}}})",
    "R.vm.call_tir_dyn(cls.kernel, (x, x))",
    "R.call_dps_packed({string}, (x, R.str({string})), [{ty}, {ty}])",
    "R.call_packed({string}, x, {integer}, R.dtype({dtype}), ty_args={ty})",
    "R.call_pure_packed({string}, x, R.shape([n, 2]), ty_args=R.Tuple({ty}, R.Shape(ndim=2)))",
    "R.call_inplace_packed({string}, x, inplace_indices=0, ty_args={ty})",
    'R.call_py_func("function", x, out_ty={ty})',
    "R.call_builtin_with_ctx({string}, (x,), ty_args=[R.Any])",
    "R.make_closure(cls.helper, (x,))",
    "R.invoke_closure(closure, (x,), ty_args=[{ty}])",
    "R.invoke_pure_closure(closure, (x,), ty_args=[{ty}])",
    "R.null_value()",
    "R.builtin.alloc_tensor(R.shape([n, 4]), {dtype}, 0)",
    'R.memory.alloc_storage(R.shape([n * 16]), 0, "global", {dtype})',
    "R.vm.alloc_storage(R.shape([n * 16]), 0, {dtype})",
    "R.memory.alloc_tensor(storage, 0, R.shape([n, 4]), {dtype})",
    "R.vm.alloc_tensor(storage, 16, R.shape([n]), {dtype})",
    "R.memory.kill_storage(storage)",
    "R.memory.kill_tensor(x)",
    "R.vm.kill_object(closure)",
    'R.to_vdevice(x, "llvm:0")',
    "R.print(x, format={string})",
    'R.assert_op(R.const(True, "bool"), [x], format={string})',
]
# TVM reads these only in their long form.
for _field in "dtype_code dtype_bits dtype_lanes ndim byte_offset elem_offset shape_i stride_i".split():  # noqa: SIM905
    _operands = "x, R.prim_value(1)" if _field.endswith("_i") else "x"
    CALLS.append(f'tvm.relax.Call(tvm.ir.Op.get("relax.inspect.tensor_{_field}"), [{_operands}])')
OPS = [re.search(r'(?:^R|"relax)\.([\w.]+)', call)[1] for call in CALLS]
_TARGET = {"kind": "llvm", "keys": ["cpu"], "mtriple": "x86_64-linux-gnu", "tag": ""}
_LOOPS = ("range({})", "T.serial({})", "T.parallel({})", "T.unroll({})", "T.vectorized({})", "range(1, {})")
_FUNCTIONS = ("exp", "sqrt", "tanh", "fabs", "floor", "erf")


class _Kernel(Choices):
    """A kernel from `A` to `B`, both of shape (n, 4)."""

    def __init__(self, random, awkward, dtype):
        super().__init__(random, awkward)
        self.dtype = dtype

    def value(self, i, j, depth=3):
        if not depth or self.chance(0.2):
            literal = self.real(0.5, 2.0, 0.1)
            # TVM refuses a finite literal that is too large for its dtype.
            literal = 3.0 if 65504 < abs(literal) < float("inf") and self.dtype != "float64" else literal
            index = f"T.Cast({written(self.dtype)}, {i} * 4 + {j})"
            return self.pick(
                f"A[{i}, {j}]",
                f"A[n - 1 - {i}, 0]",
                f"T.FloatImm({written(self.dtype)}, {written(literal)})",
                index,
            )
        a, b = self.value(i, j, depth - 1), self.value(i, j, depth - 1)
        test = self.pick(f"{i} < T.int64({self.pick(*AWKWARD_INTEGERS)})", f"not ({j} == 1 or {i} % 2 != 0)")
        return self.pick(
            *(f"({a} {op} {b})" for op in "+-*"),
            f"({a} / A[{i}, {j}])",
            f"(-{a})",
            f"T.{self.pick('max', 'min', 'pow')}({a}, {b})",
            f"T.{self.pick(*_FUNCTIONS)}({a})",
            f"T.{self.pick('Select', 'if_then_else')}({test}, {a}, {b})",
            f"T.call_pure_extern({written(self.dtype)}, {written(self.string())}, {a})",
        )

    def annotations(self):
        return written({f"key {self.string()}": self.pick(1, self.string(), [2, 3])})

    def block(self):
        kinds = self.pick("SS", "SR")
        lines = [f'vi, vj = T.axis.remap("{kinds}", [i, j])']
        lines += ["T.where(i + j < 9)"] * self.chance(0.2)
        lines += ["T.reads(A[0:n, 0:4])", "T.writes(B[vi, 0:4])"] * self.chance(0.3)
        lines += [f"T.sblock_attr({self.annotations()})"] * self.chance(0.3)
        if kinds == "SR":
            lines += ["with T.init():", f"    B[vi, 0] = {self.value('vi', 0, 0)}"]
        lines.append(f"B[vi, {'0] +' if kinds == 'SR' else 'vj] '}= {self.value('vi', 'vj')}")
        return ["for i, j in T.grid(n, 4):", f"    with T.sblock({written(self.string())}):"] + indented(
            indented(lines)
        )

    def loops(self):
        outer = self.pick(
            f"for i in {self.pick(*_LOOPS[:3]).format('n')}:",
            'for i in T.thread_binding(n, thread="blockIdx.x"):',
            f"for i in T.serial(n, annotations={self.annotations()}):",
        )
        store = f"B[i, j] = {self.value('i', 'j')}"
        inner = self.pick(
            [store],
            ["if j < 2:", f"    {store}", "elif j == 2:", "    T.evaluate(0)", "else:", f"    {store}"],
            [f"assert j < 9, {written(self.string())}", store],
            [f'with T.attr(0, "pragma", {written(self.string())}):', f"    {store}"],
            [f'L = T.alloc_buffer((2,), {written(self.dtype)}, scope="local")', "L[0] = A[i, j]", store],
            ["B[i, T.Ramp(0, 1, 4)] = A[i, T.Ramp(0, 1, 4)] * T.Broadcast(A[i, j], 4)"],
        )
        return [outer, *indented([f"for j in {self.pick(*_LOOPS).format(4)}:", *indented(inner)])]

    def definition(self):
        lines = [f"T.func_attr({self.annotations()})"] * self.chance(0.5) + ["n = T.int64()"]
        lines += [f"{name} = T.match_buffer({name.lower()}, (n, 4), {written(self.dtype)})" for name in "AB"]
        for _ in range(self.between(1, 2)):
            lines += self.pick(self.block, self.loops)()
        decorator = f"@T.prim_func({'private=True, ' * self.chance(0.5)}s_tir=True)"
        return [decorator, "def kernel(a: T.handle, b: T.handle):", *indented(lines)]


def module(random, awkward=False):
    g = Choices(random, awkward)
    dtype = g.pick("float32", "float16", "float64")
    ty = f'R.Tensor((n, 4), "{dtype}")'
    body = ["cls = Module"]
    for number in range(g.between(1, 4)):
        values = {
            "string": g.string(),
            "real": g.real(0.5),
            "integer": g.pick(*AWKWARD_INTEGERS),
            "dtype": dtype,
        }
        call = g.pick(*CALLS).format(ty=ty, **{name: written(value) for name, value in values.items()})
        body.append(f"v{number} = {call}")
    lines = [
        f'I.module_global_infos({{"vdevice": [I.vdevice({written(_TARGET)})]}})',
        *("@R.function(private=True)", f"def helper(a: {ty}, b: {ty}):", "    return a"),
        *("@R.function(pure=False)", f"def main(x: {ty}, closure: R.Any, storage: R.Any):"),
        *indented([*body, "return x"]),
        *_Kernel(random, awkward, dtype).definition(),
    ]
    return Program(
        "\n".join(['n = TypeVar("n")', "@I.ir_module", "class Module:", *indented(lines), ""]), None
    )
