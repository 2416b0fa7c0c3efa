"""One small model as ops and as kernels, for planting faults in."""

SIGNATURE = 'x: R.Tensor(("n", 12), "float32"), w: R.Tensor((12, 6), "float32"), b: R.Tensor((6,), "float32")'

OPS = f"""
@I.ir_module
class Module:
    @R.function
    def main({SIGNATURE}):
        with R.dataflow():
            e = R.exp(x)
            h = R.nn.relu(R.add(R.matmul(e, w), b))
            y = R.mean(h, axis=[1])
            R.output(y)
        return y
"""

_KERNELS = f"""
n = TypeVar("n")

@I.ir_module
class Module:
    @T.prim_func(private=True, s_tir=True)
    def exp(X: T.Buffer((n, T.int64(12)), "float32"), Y: T.Buffer((n, T.int64(12)), "float32")):
        for i, j in T.grid(n, T.int64(12)):
            with T.sblock("exp"):
                vi, vj = T.axis.remap("SS", [i, j])
                Y[vi, vj] = T.exp(X[vi, vj])

    @T.prim_func(private=True, s_tir=True)
    def dense(
        X: T.Buffer((n, T.int64(12)), "float32"),
        W: T.Buffer((T.int64(12), T.int64(6)), "float32"),
        B: T.Buffer((T.int64(6),), "float32"),
        Y: T.Buffer((n, T.int64(6)), "float32"),
    ):
        P = T.sblock_alloc_buffer((n, T.int64(6)))
        for i, j, k in T.grid(n, T.int64(6), T.int64(12)):
            with T.sblock("product"):
                vi, vj, vk = T.axis.remap("SSR", [i, j, k])
                with T.init():
                    P[vi, vj] = T.float32(0.0)
                P[vi, vj] = P[vi, vj] + X[vi, vk] * W[vk, vj]
        for i, j in T.grid(n, T.int64(6)):
            with T.sblock("activation"):
                vi, vj = T.axis.remap("SS", [i, j])
                Y[vi, vj] = T.max(P[vi, vj] + B[vj], T.float32(0.0))

    @T.prim_func(private=True, s_tir=True)
    def mean(X: T.Buffer((n, T.int64(6)), "float32"), Y: T.Buffer((n,), "float32")):
        for i, k in T.grid(n, T.int64(6)):
            with T.sblock("mean"):
                vi, vk = T.axis.remap("SR", [i, k])
                with T.init():
                    Y[vi] = T.float32(0.0)
                Y[vi] = Y[vi] + X[vi, vk] / T.float32(6.0)

    @R.function(pure=False)
    def main({SIGNATURE.replace('"n"', "n")}):
        cls = Module
"""

FUSED = f"""{_KERNELS}
        lv = R.call_tir(cls.exp, (x,), out_ty=R.Tensor((n, 12), "float32"))
        lv1 = R.call_tir(cls.dense, (lv, w, b), out_ty=R.Tensor((n, 6), "float32"))
        gv = R.call_tir(cls.mean, (lv1,), out_ty=R.Tensor((n,), "float32"))
        return gv
"""

PLANNED = f"""{_KERNELS}
        first = R.builtin.alloc_tensor(R.shape([n, 12]), "float32", 0)
        cls.exp(x, first)
        second = R.builtin.alloc_tensor(R.shape([n, 6]), "float32", 0)
        cls.dense(first, w, b, second)
        R.memory.kill_tensor(first)
        third = R.builtin.alloc_tensor(R.shape([n]), "float32", 0)
        cls.mean(second, third)
        return third
"""


def planted(text, right, wrong):
    assert text.count(right) == 1
    return text.replace(right, wrong)
