"""For each op, how to write the arguments of a call that is valid and can run.

A recipe asks its `programs.Scope` for operands by their actual shapes, and knows nothing of the type rules.
Those of `R.nn`, `R.grad`, `R.image` and `R.vision` are in `layer_recipes`.
"""

import math

import numpy as np
from support.choices import DTYPES, INTEGERS, NUMBERS, REALS, Text, arguments, written

RECIPES = {}
INDICES = ("int64", "int32")


def recipe(names):
    def register(write):
        RECIPES.update(dict.fromkeys(names.split(), write))
        return write

    return register


def _unary(names, dtypes):
    recipe(names)(lambda g, name: arguments(g.any(dtypes=dtypes)))


_unary("acos acosh asin asinh atan atanh cos cosh erf exp log rsqrt sigmoid sin sinh sqrt tan tanh", REALS)
_unary("isfinite isinf isnan nn.gelu nn.gelu_tanh nn.selu nn.silu", REALS)
_unary("abs ceil floor round trunc sign square negative nn.relu nn.relu6", NUMBERS)
_unary("bitwise_not", INTEGERS)
_unary("logical_not", ("bool",))
_unary("flatten nonzero shape_of size stop_lift_params builtin.stop_lift_params", DTYPES)
_unary("grad.no_grad memory.ensure_zero_offset", DTYPES)


def narrowed(g, shape):
    """A shape that broadcasts to this one."""
    return tuple(1 if g.chance(0.25) else size for size in shape[g.pick(0, g.between(0, len(shape))) :])


def _binary(names, dtypes, within=None):
    @recipe(names)
    def write(g, name):
        x = g.any(dtypes=dtypes)
        y = g.tensor(narrowed(g, x.shape), x.dtype, within)
        return arguments(y, x) if not within and g.chance(0.3) else arguments(x, y)


_binary("add subtract multiply maximum minimum less less_equal greater greater_equal", NUMBERS)
_binary("equal not_equal", DTYPES)
_binary("divide floor_divide floor_mod mod", NUMBERS, (1, 5))
_binary("power", REALS, (0, 3))
_binary("atan2 log_add_exp", REALS)
_binary("bitwise_and bitwise_or bitwise_xor", INTEGERS)
_binary("left_shift right_shift", INTEGERS, (0, 5))
_binary("logical_and logical_or logical_xor", ("bool",))


@recipe("ewise_fma")
def _fma(g, name):
    x = g.any(dtypes=NUMBERS)
    return arguments(x, g.tensor(x.shape, x.dtype), g.tensor(x.shape, x.dtype))


@recipe("where")
def _where(g, name):
    x = g.any()
    return arguments(g.tensor(narrowed(g, x.shape), "bool"), x, g.tensor(narrowed(g, x.shape), x.dtype))


@recipe("clip")
def _clip(g, name):
    x = g.any(dtypes=NUMBERS)
    return arguments(x, *((g.real(-1.5, 0), g.real(2.5, 1)) if "float" in x.dtype else (g.between(0, 2), 3)))


@recipe("astype")
def _astype(g, name):
    x = g.any()
    return arguments(x, g.pick(*(dtype for dtype in DTYPES if "uint" not in dtype or "float" not in x.dtype)))


@recipe("wrap_param")
def _wrap_param(g, name):
    return arguments(g.constant(g.sizes(0, 2, 1), "float32"), g.pick(*REALS))


@recipe("sum prod max min mean std variance")
def _reduce(g, name):
    x = g.any(dtypes=REALS if name in ("mean", "std", "variance") else NUMBERS, least=name in ("max", "min"))
    axis = g.pick(None, g.axis(x.rank), g.axes(x.rank, 0)) if x.rank else None
    return arguments(x, axis=axis, keepdims=g.flag())


@recipe("argmax argmin median")
def _position(g, name):
    x = g.any(1, dtypes=NUMBERS, least=1)
    return arguments(x, axis=g.pick(None, g.axis(x.rank)), keepdims=g.flag())


@recipe("cumsum cumprod")
def _scan(g, name):
    x = g.any(1, dtypes=NUMBERS)
    return arguments(x, axis=g.pick(None, g.axis(x.rank)), dtype=g.pick(None, "float64"), exclusive=g.flag())


@recipe("sort argsort")
def _sort(g, name):
    x = g.any(1, dtypes=NUMBERS)
    dtype = g.pick(None, *INDICES) if name == "argsort" else None
    return arguments(x, axis=g.axis(x.rank), descending=g.flag(), dtype=dtype)


@recipe("topk")
def _topk(g, name):
    x = g.any(1, dtypes=NUMBERS, least=1)
    axis, kind = g.axis(x.rank), g.pick(None, "values", "indices")
    count = g.between(1, x.shape[axis])
    return arguments(x, count, axis, ret_type=kind, largest=g.flag(), dtype=g.pick(*INDICES))


@recipe("unique")
def _unique(g, name):
    x = g.any(1, dtypes=NUMBERS)
    flags = {flag: g.flag() for flag in ("sorted", "return_index", "return_inverse", "return_counts")}
    return arguments(x, **flags, axis=g.pick(None, g.axis(x.rank)))


@recipe("bucketize")
def _bucketize(g, name):
    x = g.any(1, dtypes=NUMBERS)
    edges = g.parameter(np.sort(g.array(g.sizes(1, 1), x.dtype, (0, 4))))
    return arguments(x, edges, out_int32=g.flag(), right=g.flag())


@recipe("multinomial_from_uniform")
def _multinomial(g, name):
    rows, classes, count = g.sizes(3, 3, 1)
    chances = g.parameter(np.full((rows, classes), 1 / classes, "float32"))
    picks = g.tensor((count, 1), "float32", (0, 0.99)), g.tensor((count, 1), "int64", (0, rows))
    return arguments(chances, *picks, dtype=g.pick(None, "int32"))


@recipe("matmul")
def _matmul(g, name):
    x = g.any(1, dtypes=NUMBERS)
    shape = g.pick((*narrowed(g, x.shape[:-2]), x.shape[-1], *g.sizes(1, 1)), x.shape[-1:])
    return arguments(x, g.tensor(shape, x.dtype), out_dtype=g.pick(None, None, "float64"))


@recipe("linear")
def _linear(g, name):
    x, outputs = g.any(1, dtypes=REALS), g.sizes(1, 1)
    bias = g.tensor(outputs, x.dtype) if g.chance(0.5) else None
    return arguments(x, g.tensor((*outputs, x.shape[-1]), x.dtype), bias=bias)


@recipe("outer")
def _outer(g, name):
    x = g.any(1, 1, NUMBERS)
    return arguments(x, g.tensor(g.sizes(1, 1), x.dtype))


@recipe("einsum")
def _einsum(g, name):
    extents, dtype = dict(zip("ijkl", g.sizes(4, 4), strict=True)), g.pick(*NUMBERS)
    terms = ["".join(g.pick(*"ijkl") for _ in range(g.between(1, 3))) for _ in range(g.between(1, 3))]
    kept = "".join(letter for letter in g.shuffled(sorted(set("".join(terms)))) if g.chance(0.6))
    batch = g.pick((), (), g.sizes(1, 2))
    operands = tuple(g.tensor((*batch, *map(extents.get, term)), dtype) for term in terms)
    dots = "..." * bool(batch)
    return arguments(operands, ",".join(dots + term for term in terms) + g.pick(f"->{dots}{kept}", ""))


@recipe("zeros ones")
def _filled(g, name):
    return arguments(g.shape(g.sizes()), g.pick(*DTYPES))


@recipe("zeros_like ones_like")
def _filled_like(g, name):
    return arguments(g.any(), dtype=g.pick(None, g.pick(*DTYPES)))


@recipe("full full_like")
def _full(g, name):
    like = g.shape(g.sizes()) if name == "full" else g.any()
    return arguments(like, g.tensor((), g.pick(*DTYPES), (0, 2)), dtype=g.pick(None, g.pick(*DTYPES)))


@recipe("tril triu")
def _triangle(g, name):
    return arguments(g.any(2), k=g.pick(None, g.between(-3, 3), g.dim(2)))


@recipe("eye")
def _eye(g, name):
    rows, columns = map(g.dim, g.sizes(2, 2))
    return arguments(rows, m=g.pick(None, columns), k=g.between(-2, 2), dtype=g.pick(*NUMBERS))


@recipe("eye_like")
def _eye_like(g, name):
    return arguments(g.any(2, 2), k=g.between(-2, 2), dtype=g.pick(None, "int32"))


@recipe("arange")
def _arange(g, name):
    low, high = g.between(-2, 1), g.dim(g.any(1, least=1).shape[0])
    bounds = (high,), (low, high), (low, high, g.between(1, 3)), (high, low, -g.between(1, 3))
    return arguments(*g.pick(*bounds, (0.5, 3.25, g.pick(0.5, 0.3))), dtype=g.pick(None, "float32"))


@recipe("hamming_window")
def _hamming(g, name):
    return arguments(g.between(2, 7), g.pick(True, False), g.real(0.54, 0.5), g.real(0.46), g.pick(*REALS))


@recipe("reshape")
def _reshape(g, name):
    x = g.any()
    cut = g.between(0, x.rank)
    shape = g.pick(g.shuffled(x.shape), [math.prod(x.shape[:cut]), *x.shape[cut:]], [1, *x.shape])
    if 0 in shape or not shape:
        return arguments(x, g.shape(x.shape))
    spelled = list(map(g.dim, shape))
    spelled[g.axis(len(shape))] = -1
    return arguments(x, tuple(spelled) if g.chance(0.4) else g.shape(shape))


@recipe("permute_dims")
def _permute(g, name):
    x = g.any()
    return arguments(x, axes=g.pick(None, g.axes(x.rank, x.rank)))


@recipe("expand_dims")
def _expand(g, name):
    x, count = g.any(0, 3), g.between(1, 2)
    return arguments(x, g.axes(x.rank + count, count)[:count])


@recipe("squeeze")
def _squeeze(g, name):
    shape = [g.pick(1, size) for size in g.sizes()]
    ones = [axis - g.pick(0, len(shape)) for axis, size in enumerate(shape) if size == 1 and g.chance(0.7)]
    return arguments(g.tensor(shape, g.pick(*DTYPES)), axis=g.pick(None, ones))


@recipe("broadcast_to")
def _broadcast(g, name):
    shape = g.sizes()
    return arguments(g.tensor(narrowed(g, shape), g.pick(*DTYPES)), g.shape(shape))


@recipe("collapse_sum_like collapse_sum_to")
def _collapse(g, name):
    x = g.any(dtypes=NUMBERS)
    shape = narrowed(g, x.shape)
    return arguments(x, g.shape(shape) if name.endswith("to") else g.tensor(shape, x.dtype))


@recipe("repeat")
def _repeat(g, name):
    x = g.any(1)
    return arguments(x, g.between(1, 3), axis=g.pick(None, g.axis(x.rank)))


@recipe("tile")
def _tile(g, name):
    return arguments(g.any(0, 3), g.several(g.between(1, 3), 1, 2))


@recipe("flip")
def _flip(g, name):
    x = g.any(1)
    return arguments(x, g.axis(x.rank))


@recipe("reverse_sequence")
def _reverse(g, name):
    x = g.any(2, least=1)
    along, batch = g.axes(x.rank, 2)[:2]
    return arguments(x, g.tensor((x.shape[batch],), g.pick(*INDICES), (1, x.shape[along] + 1)), along, batch)


def resized(shape, axis, size):
    changed = list(shape)
    changed[axis] = size
    return changed


@recipe("concat")
def _concat(g, name):
    x = g.any(1)
    axis = g.axis(x.rank)
    return arguments((x, *(g.tensor(resized(x.shape, axis, n), x.dtype) for n in g.sizes(0, 2))), axis)


@recipe("stack")
def _stack(g, name):
    x = g.any(0, 3)
    return arguments((x, *(g.tensor(x.shape, x.dtype) for _ in g.sizes(0, 2))), g.axis(x.rank + 1))


@recipe("meshgrid")
def _meshgrid(g, name):
    dtype = g.pick(*NUMBERS)
    return arguments(tuple(g.tensor((n,), dtype) for n in g.sizes(2, 3)), indexing=g.pick(None, "xy"))


@recipe("split")
def _split(g, name):
    x = g.any(1, least=2)
    axis = g.axis(x.rank)
    return arguments(x, g.pick(2, sorted(g.several(g.between(1, 3), 0, x.shape[axis] + 1))), axis)


@recipe("strided_slice")
def _slice(g, name):
    x = g.any(1)
    axes = g.axes(x.rank)
    if g.chance(0.2):
        ends = [g.dim(g.between(0, x.shape[axis])) for axis in axes]
        return arguments(x, axes, [0] * len(axes), ends, g.several(len(axes), 1, 3), assume_inbound=True)

    def index():
        return g.pick(g.between(-7, 7), 0, g.dim(g.between(1, 4)), g.pick(2**63 - 1, 1 - 2**63))

    strides = g.pick(None, [g.pick(1, 2, 3, -1, -2) for _ in axes])
    return arguments(x, axes, [index() for _ in axes], [index() for _ in axes], strides=strides)


@recipe("dynamic_strided_slice")
def _dynamic_slice(g, name):
    x = g.any(1, least=1)
    bounds = (g.tensor((x.rank,), "int64", within) for within in ((-2, 2), (-1, 7), (1, 3)))
    return arguments(x, *bounds)


@recipe("slice_scatter")
def _slice_scatter(g, name):
    x = g.any(1, least=1)
    axis, step = g.axis(x.rank), g.between(1, 3)
    start = g.between(0, x.shape[axis] - 1)
    end = g.between(start + 1, x.shape[axis])
    source = g.tensor(resized(x.shape, axis, len(range(start, end, step))), x.dtype)
    return arguments(x, source, start, end, step, axis)


@recipe("take")
def _take(g, name):
    x = g.any(1, least=1)
    axis, mode = g.axis(x.rank), g.pick(None, "wrap", "clip", *["nan"] * ("float" in x.dtype))
    indices = g.tensor(g.sizes(0, 2), g.pick(*INDICES), (-8, 9) if mode else (0, x.shape[axis]))
    return arguments(x, g.pick(indices, indices, Text("R.prim_value(0)")), axis, mode=mode)


@recipe("gather_elements scatter_elements")
def _by_element(g, name):
    x = g.any(1, dtypes=NUMBERS, least=1)
    axis = g.axis(x.rank)
    shape = resized([g.between(1, size) for size in x.shape], axis, g.between(1, 3))
    indices = g.tensor(shape, g.pick(*INDICES), (0, x.shape[axis]))
    if name == "gather_elements":
        return arguments(x, indices, axis)
    reduction = g.pick(None, "add", "mul", "min", "max")
    return arguments(x, indices, g.tensor(shape, x.dtype), axis, reduction=reduction)


@recipe("gather_nd")
def _gather_nd(g, name):
    x = g.any(1, least=1)
    batch = g.between(0, x.rank - 1)
    shape = (*x.shape[:batch], *g.sizes(0, 2), g.between(1, x.rank - batch))
    return arguments(x, g.tensor(shape, "int64", (0, min(x.shape))), batch)


@recipe("scatter_nd")
def _scatter_nd(g, name):
    x = g.any(1, dtypes=NUMBERS, least=1)
    depth, outer = g.between(1, x.rank), g.sizes(1, 2)
    indices = g.tensor((*outer, depth), g.pick(*INDICES), (0, min(x.shape)))
    updates = g.tensor((*outer, *x.shape[depth:]), x.dtype)
    return arguments(x, indices, updates, reduction=g.pick(None, "add", "mul", "min", "max"))


@recipe("index_tensor")
def _index_tensor(g, name):
    x, shape = g.any(1, least=1), g.sizes(1, 2)
    extents = x.shape[: g.between(1, x.rank)]
    return arguments(x, tuple(g.tensor(narrowed(g, shape), "int64", (0, size)) for size in extents))


@recipe("index_put")
def _index_put(g, name):
    x, shape = g.any(1, 3, NUMBERS, 1), g.sizes(1, 1)
    indices = tuple(g.tensor(shape, "int64", (0, size)) for size in x.shape)
    return arguments(x, indices, g.tensor(shape, x.dtype), accumulate=g.flag())


@recipe("one_hot")
def _one_hot(g, name):
    x = g.tensor(g.sizes(0, 3), g.pick(*INDICES), (0, 4))
    values = g.pick((1, 0), (g.real(1.0, 2.5), g.real(0.0, -1.0)))
    on, off = (Text(f"R.prim_value({written(value)})") for value in values)
    return arguments(x, on, off, g.between(1, 5), g.axis(x.rank + 1))


@recipe("layout_transform")
def _layout_transform(g, name):
    x, block = g.any(1, 3, NUMBERS, 1), g.between(2, 4)
    first, *rest = g.shuffled("ijk"[: x.rank])
    forms = [[first, *rest], [f"{first} // {block}", *rest, f"{first} % {block}"]]
    if rest:
        forms.append([f"{first} * {x.shape['ijk'.index(rest[0])]} + {rest[0]}", *rest[1:]])
    mapping = Text(f"lambda {', '.join('ijk'[: x.rank])}: ({', '.join(g.pick(*forms))},)")
    return arguments(x, mapping, pad_value=g.between(0, 2))


@recipe("quantize dequantize")
def _quantize(g, name):
    small, real = g.pick("int8", "uint8", "int16"), g.pick("float32", "float32", "float16")
    x = g.any(1, dtypes=(real if name == "quantize" else small,))
    axis = g.axis(x.rank)
    shape = g.pick((), (x.shape[axis],))
    scale, zero = g.tensor(shape, real, (0.1, 2)), g.tensor(shape, "int8", (0, 4))
    return arguments(x, scale, zero, axis, small if name == "quantize" else real)


@recipe("shape_to_tensor")
def _shape_to_tensor(g, name):
    return arguments(g.shape(g.sizes(1)))


@recipe("tensor_to_shape")
def _tensor_to_shape(g, name):
    return arguments(g.tensor(g.sizes(1, 1, 1), "int64", (0, 5)))


@recipe("memory.view")
def _view(g, name):
    x = g.any(1, dtypes=("float32", "int32"), least=1)
    return arguments(x, shape=g.shape(g.shuffled(x.shape)), dtype=g.pick(None, "int32", "uint8"))


@recipe("hint_on_device")
def _hint(g, name):
    return arguments(g.any(), Text("R.device(1, 0)"))


@recipe("ccl.allreduce ccl.broadcast_from_worker0 ccl.allgather ccl.scatter_from_worker0")
def _collective(g, name):
    workers = [1] if name in ("ccl.allgather", "ccl.scatter_from_worker0") else []
    return arguments(g.any(1, dtypes=NUMBERS), *workers)
