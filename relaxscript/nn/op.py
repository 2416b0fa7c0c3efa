"""Ops on `nn.Tensor`, under the names of TVM's nn front end. `name` is that of the binding.

Wherever an op takes an axis, a tensor with named axes may give its name.
"""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from relaxscript import ops
from relaxscript.diagnostics import fault
from relaxscript.ir import Dim
from relaxscript.nn import axes as named
from relaxscript.nn.arguments import with_checked_arguments
from relaxscript.nn.axes import Axes, Axis
from relaxscript.nn.kernels import extern, tensor_expr_op, tensor_ir_op
from relaxscript.nn.parameter import get_default_dtype
from relaxscript.nn.products import gemm
from relaxscript.nn.spatial import (
    adaptive_avg_pool2d,
    avg_pool2d,
    col2im,
    conv1d,
    conv1d_transpose,
    conv2d,
    conv3d,
    im2col,
    interpolate,
    local_response_normalization,
    max_pool2d,
)
from relaxscript.nn.tensor import Operand, Tensor, binding_name, call, call_any, elementwise, operands

__all__ = [
    "adaptive_avg_pool2d", "add", "arange", "argmax", "argsort", "astype", "avg_pool2d", "broadcast_to",
    "chunk", "clip", "col2im", "concat", "conv1d", "conv1d_transpose", "conv2d", "conv3d", "cos", "cumsum",
    "divide", "equal", "erf", "exp", "extern", "floor", "full", "gelu", "gemm", "greater", "greater_equal",
    "group_norm", "im2col", "interpolate", "layer_norm", "less", "less_equal", "local_response_normalization",
    "log", "log_softmax", "matmul", "max", "max_pool2d", "maximum", "mean", "min", "minimum", "multiply",
    "negative", "not_equal", "ones", "pad", "permute", "permute_dims", "power", "prelu", "relax_op", "relu",
    "relu6", "repeat", "reshape", "rms_norm", "rsqrt", "scaled_dot_product_attention", "sigmoid", "silu",
    "sin", "softmax", "softplus", "sort", "split", "sqrt", "square", "squeeze", "subtract", "sum", "take",
    "tanh", "tensor_expr_op", "tensor_ir_op", "topk", "tril", "triu", "unsqueeze", "where", "zeros",
]  # fmt: skip


class _Unary(Protocol):
    def __call__(self, x: Tensor, name: str = ...) -> Tensor: ...


class _Binary(Protocol):
    def __call__(self, a: Operand, b: Operand, name: str = ...) -> Tensor: ...


class _Reduction(Protocol):
    def __call__(
        self, x: Tensor, axis: Axes | None = ..., keepdims: bool = ..., name: str = ...
    ) -> Tensor: ...


def _describe(function: Callable[..., Tensor], op: str) -> None:
    record = ops.find(op)
    function.__name__ = function.__qualname__ = op.rpartition(".")[2]
    function.__doc__ = record.summary if record else None


def _unary(op: str) -> _Unary:
    def unary(x: Tensor, name: str = binding_name(op)) -> Tensor:
        return elementwise(op, x, name=name)

    _describe(unary, op)
    return unary


def _binary(op: str) -> _Binary:
    def binary(a: Operand, b: Operand, name: str = binding_name(op)) -> Tensor:
        return elementwise(op, a, b, name=name)

    _describe(binary, op)
    return binary


def _reduction(op: str) -> _Reduction:
    def reduction(x: Tensor, axis: Axes | None = None, keepdims: bool = False, name: str = op) -> Tensor:
        order = x.order if keepdims else _remaining(x, axis)
        return call(op, x, named.positions(x.order, axis), keepdims, name=name, order=order)

    _describe(reduction, op)
    return reduction


def _remaining(x: Tensor, axis: Axes | None) -> str | None:
    return x.order and named.without(x.order, x.order if axis is None else named.names(x.order, axis))


def _along(op: str, x: Tensor, axis: Axis | None, name: str, **attrs: Any) -> Any:
    """An op that works along one axis and keeps them all, or flattens the tensor if given none."""
    order = None if axis is None else x.order
    return call_any(op, x, axis=named.position(x.order, axis), name=name, order=order, **attrs)


_along_one: Callable[..., Tensor] = _along

negative, square, sqrt, rsqrt, floor = map(_unary, ("negative", "square", "sqrt", "rsqrt", "floor"))
exp, log, sin, cos, tanh, erf = map(_unary, ("exp", "log", "sin", "cos", "tanh", "erf"))
sigmoid, relu, relu6, silu = map(_unary, ("sigmoid", "nn.relu", "nn.relu6", "nn.silu"))
add, subtract, multiply, divide = map(_binary, ("add", "subtract", "multiply", "divide"))
power, maximum, minimum, equal, not_equal = map(
    _binary, ("power", "maximum", "minimum", "equal", "not_equal")
)
less, less_equal, greater, greater_equal = map(_binary, ("less", "less_equal", "greater", "greater_equal"))
sum, mean, max, min = map(_reduction, ("sum", "mean", "max", "min"))


def gelu(x: Tensor, approximate: str | None = None, name: str = "gelu") -> Tensor:
    if approximate not in (None, "none", "tanh"):
        raise fault("bad-argument", f'gelu: expected None or "tanh" for `approximate`, found {approximate!r}')
    return elementwise("nn.gelu_tanh" if approximate == "tanh" else "nn.gelu", x, name=name)


def softplus(x: Tensor, beta: float = 1.0, threshold: float = 20.0, name: str = "softplus") -> Tensor:
    return elementwise("nn.softplus", x, name=name, beta=beta, threshold=threshold)


def prelu(x: Tensor, alpha: Tensor, name: str = "prelu") -> Tensor:
    return _along_one("nn.prelu", x, "C" if x.order else 1, name, alpha=alpha)


def clip(x: Tensor, min: float, max: float, name: str = "clip") -> Tensor:
    return elementwise("clip", x, name=name, min=min, max=max)


def where(condition: Tensor, x1: Operand, x2: Operand, name: str = "where") -> Tensor:
    if isinstance(x1, int | float) and isinstance(x2, int | float):
        x1 = Tensor.from_const(x1, get_default_dtype() if isinstance(x1 + x2, float) else None)
    return elementwise("where", condition.astype("bool"), *operands("where", x1, x2), name=name)


def astype(x: Tensor, dtype: str, name: str = "astype") -> Tensor:
    return x.astype(dtype, name)


def matmul(a: Tensor, b: Tensor, out_dtype: str | None = None, name: str = "matmul") -> Tensor:
    return a.matmul(b, out_dtype, name)


def softmax(x: Tensor, axis: Axis = -1, name: str = "softmax") -> Tensor:
    return _along_one("nn.softmax", x, axis, name)


def log_softmax(x: Tensor, axis: Axis = -1, name: str = "log_softmax") -> Tensor:
    return _along_one("nn.log_softmax", x, axis, name)


def cumsum(
    data: Tensor,
    axis: Axis | None = None,
    dtype: str | None = None,
    exclusive: bool = False,
    name: str = "cumsum",
) -> Tensor:
    return _along_one("cumsum", data, axis, name, dtype=dtype, exclusive=bool(exclusive))


def argmax(x: Tensor, axis: Axis | None = None, keepdims: bool = False, name: str = "argmax") -> Tensor:
    order = x.order if keepdims else _remaining(x, axis)
    return call("argmax", x, named.position(x.order, axis), keepdims, name=name, order=order)


def sort(x: Tensor, axis: Axis = -1, descending: bool = False, name: str = "sort") -> Tensor:
    return _along_one("sort", x, axis, name, descending=descending)


def argsort(
    data: Tensor, axis: Axis = -1, descending: bool = False, dtype: str = "int32", name: str = "argsort"
) -> Tensor:
    return _along_one("argsort", data, axis, name, descending=descending, dtype=dtype)


def topk(
    data: Tensor,
    k: int = 1,
    axis: Axis = -1,
    ret_type: str = "both",
    largest: bool = True,
    dtype: str = "int32",
    name: str = "topk",
) -> Any:
    return _along("topk", data, axis, name, k=k, ret_type=ret_type, largest=largest, dtype=dtype)


def reshape(x: Tensor, shape: Sequence[Dim], name: str = "reshape", order: str | None = None) -> Tensor:
    return x.reshape(shape, order=order, name=name)


def permute_dims(x: Tensor, axes: Axes | None = None, name: str = "permute_dims") -> Tensor:
    return x.permute_dims(axes, name=name)


def permute(x: Tensor, axes: Axes | None, name: str = "permute") -> Tensor:
    return x.permute_dims(axes, name=name)


def repeat(x: Tensor, repeats: int, axis: Axis | None = None, name: str = "repeat") -> Tensor:
    return x.repeat(repeats, axis, name)


def squeeze(x: Tensor, axis: Axes | None = -1, name: str = "squeeze") -> Tensor:
    return x.squeeze(axis, name)


def unsqueeze(x: Tensor, dim: int, name: str = "unsqueeze") -> Tensor:
    return call("expand_dims", x, dim, name=name)


def broadcast_to(x: Tensor, shape: Sequence[Dim], name: str = "broadcast_to") -> Tensor:
    result = call("broadcast_to", x, shape, name=name)
    return result.named(x.order) if result.ndim == x.ndim else result


def concat(x: Sequence[Tensor], dim: Axis, name: str = "concat") -> Tensor:
    """Named tensors are first brought into the order of the first of them."""
    order = next((part.order for part in x if part.order), None)
    parts = [part.transpose(order) if order and part.order else part for part in x]
    return call("concat", parts, named.position(order, dim), name=name, order=order)


def split(ary: Tensor, indices_or_sections: int | Sequence[int], axis: Axis = 0, name: str = "split") -> Any:
    return _along("split", ary, axis, name, indices_or_sections=indices_or_sections)


def chunk(x: Tensor, chunks: int, dim: Axis = 0, name: str = "chunk") -> Any:
    return split(x, chunks, dim, name)


def take(x: Tensor, indices: Tensor, axis: Axis | None = None, name: str = "take") -> Tensor:
    order = x.order if axis is not None and indices.ndim == 1 else None
    return call("take", x, indices, named.position(x.order, axis), name=name, order=order)


def pad(
    x: Tensor, pad: Sequence[int], mode: str = "constant", value: float = 0.0, name: str = "pad"
) -> Tensor:
    """`pad` holds the widths before and after each axis, from the first axis on."""
    return call("nn.pad", x, pad, mode, value, name=name, order=x.order)


def triu(x: Tensor, diagonal: Dim = 0, name: str = "triu") -> Tensor:
    return call("triu", x, diagonal, name=name, order=x.order)


def tril(x: Tensor, diagonal: Dim = 0, name: str = "tril") -> Tensor:
    return call("tril", x, diagonal, name=name, order=x.order)


def full(shape: Sequence[Dim], fill_value: Operand, dtype: str = "float32", name: str = "full") -> Tensor:
    value = fill_value if isinstance(fill_value, Tensor) else Tensor.from_scalar(fill_value, dtype)
    return call("full", shape, value, dtype, name=name)


def zeros(shape: Sequence[Dim], dtype: str = "float32", name: str = "zeros") -> Tensor:
    return call("zeros", shape, dtype, name=name)


def ones(shape: Sequence[Dim], dtype: str = "float32", name: str = "ones") -> Tensor:
    return call("ones", shape, dtype, name=name)


def arange(
    start: Dim | float,
    end: Dim | float | None = None,
    step: Dim | float = 1,
    dtype: str | None = "float32",
    name: str = "arange",
) -> Tensor:
    return call("arange", start, end, step, dtype, name=name)


def _or_filled(given: Tensor | None, shape: Sequence[Any], value: int, dtype: str) -> Tensor:
    if given is not None:
        return given
    if all(isinstance(size, int) and size >= 0 for size in shape):
        return Tensor.from_const(np.full(shape, value), dtype)
    return full(shape, value, dtype)


def layer_norm(
    x: Tensor,
    normalized_shape: Dim | Sequence[Dim],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    name: str = "layer_norm",
) -> Tensor:
    """Normalises over the last axes, whose sizes are `normalized_shape`."""
    shape = normalized_shape if isinstance(normalized_shape, Sequence) else [normalized_shape]
    weight, bias = _or_filled(weight, shape, 1, x.dtype), _or_filled(bias, shape, 0, x.dtype)
    return call("nn.layer_norm", x, weight, bias, list(range(-len(shape), 0)), eps, name=name, order=x.order)


def rms_norm(x: Tensor, weight: Tensor, axes: Axes, epsilon: float = 1e-5, name: str = "rms_norm") -> Tensor:
    return call("nn.rms_norm", x, weight, named.positions(x.order, axes), epsilon, name=name, order=x.order)


def group_norm(
    x: Tensor,
    num_groups: int,
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float = 1e-5,
    channel_axis: Axis | None = None,
    axes: Axes | None = None,
    name: str = "group_norm",
) -> Tensor:
    """The channels are by default C, or axis 1; `axes` are all but those and the batch."""
    channel = named.position(x.order, ("C" if x.order else 1) if channel_axis is None else channel_axis)
    if axes is None:
        batch = x.order.index("N") if x.order and "N" in x.order else 0
        axes = [axis for axis in range(x.ndim) if axis not in (batch, channel, channel + x.ndim)]
    size = x.shape[channel:][:1]
    weight, bias = _or_filled(weight, size, 1, x.dtype), _or_filled(bias, size, 0, x.dtype)
    places = named.positions(x.order, axes)
    return call("nn.group_norm", x, weight, bias, num_groups, channel, places, eps, name=name, order=x.order)


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    is_causal: bool = False,
    scale: float | None = None,
    name: str = "scaled_dot_product_attention",
) -> Tensor:
    """Operands are (batch, length, heads, width), as in TVM. `attn_mask` is added to the scores."""
    if attn_mask is not None and attn_mask.dtype != query.dtype:
        raise fault("dtype-mismatch", f"expected an `attn_mask` of {query.dtype} to add, found {attn_mask}")
    op, mask = "nn.attention" if attn_mask is None else "nn.attention_bias", "TopLeft" if is_causal else None
    return call(op, query, key, value, attn_mask, scale, mask, name=name, order=query.order)


def relax_op(op: str, *args: Any, name: str | None = None, **attrs: Any) -> Any:
    """Any op by its name after `R.`: `relax_op("nn.leakyrelu", x, alpha=0.2)`. The result has no order."""
    return call_any(op, *args, name=name, **attrs)


for _name in __all__:
    globals()[_name] = with_checked_arguments(globals()[_name])
