"""Tiny models with a paged cache or a recurrent state, and a cache whose kernels are NumPy functions."""

# ruff: noqa: E501

import numpy as np

import relaxscript as rx

_TABLE = 'starts: T.Buffer(("b + 1",), "int32"), ids: T.Buffer(("m",), "int32"), last: T.Buffer((b,), "int32"), first: T.Buffer((b,), "int32")'
_PAGES = 'pages: T.Buffer(("p", 2, 1, 16, 4), "float32")'
_NUMBERS = "mode: T.int32, stretch: T.float32, theta: T.float32, scale: T.float32"
_RUNS = 'runs: T.Buffer(("b + 1",), "int32")'


def _rows(*names):
    return ", ".join(f'{name}: T.Buffer(("n", 1, 4), "float32")' for name in names)


_AT, _OUT = 'at: T.Buffer(("n",), "int32")', _rows("o") + ', lse: T.Buffer(("n", 1), "float32")'


def _attend(row, count, key, value):
    """The lines for one query, indented for a loop over tokens within one over sequences."""
    return f"""
                total = T.alloc_buffer((1,), "float32")
                score = T.alloc_buffer((1,), "float32")
                total[0] = T.float32(0)
                for d in range(4):
                    o[{row}, 0, d] = T.float32(0)
                for j in range({count}):
                    score[0] = T.float32(0)
                    for d in range(4):
                        score[0] = score[0] + q[{row}, 0, d] * {key} * scale
                    total[0] = total[0] + T.exp(score[0])
                    for d in range(4):
                        o[{row}, 0, d] = o[{row}, 0, d] + T.exp(score[0]) * {value}
                for d in range(4):
                    o[{row}, 0, d] = o[{row}, 0, d] / T.max(total[0], T.float32(1e-30))
                lse[{row}, 0] = total[0]"""


_PAGED = (
    "T.max((starts[s + 1] - starts[s] - 1) * 16 + last[s], 0)",
    *(f"pages[ids[starts[s] + j // 16], {part}, 0, j % 16, d]" for part in (0, 1)),
)


def _forward(name, shape):
    return f"""
    @R.function
    def {name}(x: R.Tensor(({shape}, 12), "float32"), cache: R.Any):
        n = T.int64()
        with R.dataflow():
            qkv = R.reshape(x, R.shape([n, 3, 4]))
            o = R.call_dps_packed("vm.builtin.attention_kv_cache_attention_with_fused_qkv", (cache, 0, T.float64(0.5), qkv), out_ty=R.Tensor((n, 1, 4), "float32"))
            both = (o, cache)
            R.output(both)
        return both"""


DECODER = f"""
@I.ir_module
class Module:
    @T.prim_func
    def split({'qkv: T.Buffer(("n", 3, 4), "float32")'}, {_AT}, {_rows("q", "k", "v")}, rotates: T.int64):
        for t, d in T.grid(n, 4):
            q[t, 0, d] = qkv[t, 0, d] * T.cos(T.Cast("float32", at[t]))
            k[t, 0, d] = qkv[t, 1, d]
            v[t, 0, d] = qkv[t, 2, d]

    @T.prim_func
    def append({_PAGES}, {_rows("k", "v")}, {_AT}):
        for t, d in T.grid(n, 4):
            pages[at[t] // 16, 0, 0, at[t] % 16, d] = k[t, 0, d]
            pages[at[t] // 16, 1, 0, at[t] % 16, d] = v[t, 0, d]

    @T.prim_func
    def copy({_PAGES}, source: T.int64, target: T.int64, rows: T.int64):
        for part, t, d in T.grid(2, rows, 4):
            pages[target, part, 0, t, d] = pages[source, part, 0, t, d]

    @T.prim_func
    def ragged({_rows("q")}, {_RUNS}, {_rows("k", "v")}, same: T.Buffer((b + 1,), "int32"), {_AT}, first: T.Buffer((b,), "int32"), {_OUT}, causal: T.int32, {_NUMBERS}):
        for s in range(b):
            for t in range(runs[s + 1] - runs[s]):{_attend("runs[s] + t", "t + 1", "k[runs[s] + j, 0, d]", "v[runs[s] + j, 0, d]")}

    @T.prim_func
    def paged({_rows("q")}, {_RUNS}, {_PAGES}, {_TABLE}, {_AT}, {_OUT}, causal: T.int32, {_NUMBERS}):
        for s in range(b):
            for t in range(runs[s + 1] - runs[s]):{_attend("runs[s] + t", *_PAGED)}

    @T.prim_func
    def single({_rows("q")}, {_PAGES}, {_TABLE}, {_AT}, {_OUT}, {_NUMBERS}):
        for s in range(b):
            for t in range(1):{_attend("s", *_PAGED)}

    @T.prim_func
    def merge({_OUT}, {_rows("other")}, weight: T.Buffer((n, 1), "float32")):
        for t, d in T.grid(n, 4):
            o[t, 0, d] = (o[t, 0, d] * lse[t, 0] + other[t, 0, d] * weight[t, 0]) / (lse[t, 0] + weight[t, 0])

    @R.function
    def create(batch: R.Shape(["a"]), room: R.Shape(["r"]), chunk: R.Shape(["c"]), page: R.Shape(["p"])) -> R.Any:
        a, r, c, p = T.int64(), T.int64(), T.int64(), T.int64()
        cls = Module
        cache: R.Any = R.call_pure_packed("vm.builtin.paged_attention_kv_cache_create", R.shape([a, r, c, p, 0]), R.shape([0, 1]), 1, 1, 4, 4, R.shape([0]), False, 1, 1, 10000, 0, R.const(0, "float32"), cls.append, 0, (R.str("tir"), cls.ragged), (R.str("tir"), cls.paged), (R.str("tir"), cls.single), R.tuple(), R.tuple(), R.tuple(), R.tuple(), R.tuple(), (cls.merge,), cls.split, cls.copy, 0, 0, ty_args=R.Any)
        return cache
{_forward("prefill", '1, "n"')}
{_forward("decode", '"n", 1')}
"""

_RING = 'ring: T.Buffer(("s", "h", 3), "float32"), slots: T.Buffer(("b",), "int32"), now: T.Buffer((b,), "int32"), data: T.Buffer((b, 3), "float32")'
RECURRENT = f"""
@I.ir_module
class Module:
    @T.prim_func
    def get({_RING}):
        for i, d in T.grid(b, 3):
            data[i, d] = ring[slots[i], now[i], d]

    @T.prim_func
    def put({_RING}):
        for i, d in T.grid(b, 3):
            ring[slots[i], (now[i] + 1) % h, d] = data[i, d]

    @R.function
    def create(batch: R.Shape(["b"]), history: R.Shape(["h"])) -> R.Any:
        b, h = T.int64(), T.int64()
        cls = Module
        state: R.Any = R.call_pure_packed("vm.builtin.rnn_state_create", 1, R.prim_value(b), R.prim_value(h), (cls.get,), (cls.put,), (R.const([1, 2, 3], "float32"),), ty_args=R.Any)
        return state

    @R.function
    def decode(x: R.Tensor(("b", 1, 3), "float32"), state: R.Any):
        b = T.int64()
        old = R.call_dps_packed("vm.builtin.rnn_state_get", (state, 0, 0), out_ty=R.Tensor((b, 3), "float32"))
        new = R.add(old, R.reshape(x, R.shape([b, 3])))
        after: R.Any = R.call_pure_packed("vm.builtin.rnn_state_set", state, 0, 0, new, ty_args=R.Any)
        return (new, after)
"""

MACHINE = rx.Interpreter(rx.parse('@R.function\ndef main(x: R.Tensor((1,), "int32")):\n    return x\n'))
PAGE = 4


def builtin(name, *args):
    return MACHINE[f"vm.builtin.{name}"](*args)


def summing_cache(slides=False, kinds=(0,), tokens=400, backend="tirx"):
    """Its "attention" adds up the values that a token sees, so that the result is exact."""

    def split(qkv, positions, *parts):
        for index, part in enumerate(parts[:3]):
            part[...] = qkv[:, index : index + 1]

    def append(pages, k, v, slots):
        kept = slots >= 0
        pages[slots[kept] // PAGE, 1, :, slots[kept] % PAGE] = v[kept]

    def seen(pages, starts, ids, lengths, index):
        rows = pages[ids[starts[index] : starts[index + 1]], 1].ravel()
        last, start, sink = lengths[:, index] if lengths.ndim == 2 else (lengths[index], 0, 0)
        return np.delete(rows[: len(rows) - PAGE + last], np.s_[sink:start])

    def each_token(runs, o, lse, total):
        sums = [total(s, t) for s in range(len(runs) - 1) for t in range(runs[s + 1] - runs[s])]
        o[...], lse[...] = np.reshape(sums, o.shape), 0

    def ancestors(mask, starts, s, token):
        own = mask[starts[s] : starts[s + 1]]
        return (own[:, 0] <= own[token, 0]) & (own[token, 0] < own[:, 1])

    def ragged(q, runs, k, v, same, positions, first, o, lse, *numbers):
        each_token(runs, o, lse, lambda s, t: v[runs[s] : runs[s] + t + 1].sum())

    def ragged_tree(q, runs, k, v, same, positions, starts, mask, o, lse, *numbers):
        each_token(runs, o, lse, lambda s, t: v[runs[s] : runs[s + 1]][ancestors(mask, starts, s, t)].sum())

    def prefill(q, runs, pages, starts, ids, lengths, first, positions, o, lse, *numbers):
        each_token(runs, o, lse, lambda s, t: seen(pages, starts, ids, lengths, s).sum())

    def paged_tree(q, runs, pages, starts, ids, lengths, first, positions, o, lse, *rest):
        def total(s, t):
            rows = seen(pages, starts, ids, lengths, s)
            visible = ancestors(rest[-1], rest[-2], s, t - (runs[s + 1] - runs[s]))
            return rows[: -len(visible)].sum() + rows[-len(visible) :][visible].sum()

        each_token(runs, o, lse, total)

    def decode(q, *rest):
        prefill(q, range(len(q) + 1), *rest)

    def merge(o, lse, other, other_lse):
        o += other

    def copy(pages, source, target, rows):
        pages[target, ..., :rows, :] = pages[source, ..., :rows, :]

    def compact(pages, runs, moves, count):
        for source, target in moves.T:
            pages[target // PAGE, ..., target % PAGE, :] = pages[source // PAGE, ..., source % PAGE, :]

    attention = ragged, prefill, decode, prefill, decode, paged_tree, ragged_tree
    return builtin(
        "paged_attention_kv_cache_create",
        *((8, tokens, 64, PAGE, int(slides), 6), (0, len(kinds)), 1, 1, 1, 1, kinds, False, 0, 1, 1e4, None),
        *(np.zeros(()), append, None, *((backend, kernel) for kernel in attention), ()),
        *((merge,), split, copy, None, compact),
    )


def attend(cache, values, layer=0):
    qkv, out = np.repeat(np.array(values, float), 3).reshape(-1, 3, 1), np.zeros((len(values), 1, 1))
    builtin("attention_kv_cache_attention_with_fused_qkv", cache, layer, 1.0, qkv, out)
    return out.ravel().tolist()
