"""Scaled dot-product attention. Tensors are (batch, length, heads, features)."""

from typing import Annotated, Any

from relaxscript.diagnostics import fault
from relaxscript.ir import Expr, FloatImm, TensorType, Type
from relaxscript.ir.arith import dims
from relaxscript.ops.kinds import Int, Kind, Tensor, choice, to_float
from relaxscript.ops.record import helper, op
from relaxscript.ops.rules import require_same


def _to_scale(value: Any) -> tuple[float, str]:
    return to_float(value), value.dtype if isinstance(value, FloatImm) else "float32"


def _written_scale(scale: tuple[float, str]) -> float | FloatImm:
    return scale[0] if scale[1] == "float32" else FloatImm(*scale)


# TVM keeps this literal's dtype.
Scale = Annotated[tuple[float, str], Kind("a number", _to_scale, written=_written_scale)]
Mask = Annotated[str, choice("TopLeft", "BottomRight")]


def _attend(window_size: int | None, bias: TensorType | None, **tensors: TensorType) -> Type:
    """The result for the queries, keys and values, given under their parameters' names."""
    for name, ty in (tensors | ({"bias": bias} if bias else {})).items():
        if ty.ndim != 4:
            raise fault("rank-mismatch", f"expected rank 4 for `{name}`, found {ty}", blame=[name])
    if window_size is not None and window_size < 1:
        message = f"expected a window of at least 1, found {window_size}"
        raise fault("bad-argument", message, blame=["window_size"])
    (q_name, query), (k_name, key), (v_name, value) = tensors.items()
    q, k, v = query.dims, key.dims, value.dims
    if q is None or k is None or v is None:
        return TensorType(None, query.dtype, ndim=4)
    require_same("batch sizes", **{q_name: q[0], k_name: k[0], v_name: v[0]})
    require_same("lengths", **{k_name: k[1], v_name: v[1]})
    require_same("feature sizes", **{q_name: q[3], k_name: k[3]})
    for name, heads in (k_name, k[2]), (v_name, v[2]):
        if dims.differ(q[2] if dims.equal(heads, 0) else q[2] % heads, 0):
            message = f"expected heads in `{name}` that divide the {q[2]} of `{q_name}`, found {heads}"
            raise fault("shape-mismatch", message, blame=[name, q_name])
    if bias and bias.dims:
        require_same("key lengths", key=k[1], bias=bias.dims[3])
        for what, size, found in zip(
            ("batch sizes", "heads", "lengths"), (q[0], q[2], q[1]), bias.dims, strict=False
        ):
            if dims.differ(found, 1):
                require_same(what, query=size, bias=found)
    return TensorType((*q[:3], v[3]), query.dtype)


@op("nn.attention")
def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    bias: Tensor | None = None,
    scale: Scale | None = None,
    causal_mask: Mask | None = None,
    window_size: Int | None = None,
) -> Type:
    """Mixes the values by the softmax of query times key, times `scale`, plus `bias`.

    Tensors are (batch, length, heads, features), and several query heads may share a key or value head.
    `scale` defaults to one over the root of the features. A window keeps only the latest keys.
    """
    return _attend(window_size, bias, query=query, key=key, value=value)


@helper("nn.attention_bias")
def attention_bias(
    query: Expr,
    key: Expr,
    value: Expr,
    bias: Expr | None = None,
    scale: float | None = None,
    causal_mask: str | None = None,
    window_size: int | None = None,
) -> Expr:
    """The name under which TVM prints `R.nn.attention` with a bias."""
    return attention(query, key, value, bias, scale, causal_mask, window_size)


def _undo_printed_order(stored: dict[str, Any]) -> None:
    """TVM prints these operands in another order than it reads them. Their ranks show which order this is."""
    if (stored["max_seqlen_q"].ty.ndim, stored["seqstart_k"].ty.ndim) in ((1, 0), (-1, 0), (1, -1)):
        stored["max_seqlen_q"], stored["seqstart_k"] = stored["seqstart_k"], stored["max_seqlen_q"]


@op(
    "nn.attention_var_len",
    follows={"seqstart_k": "seqstart_q", "max_seqlen_k": "max_seqlen_q"},
    complete=_undo_printed_order,
)
def attention_var_len(
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    seqstart_q: Tensor,
    max_seqlen_q: Tensor,
    seqstart_k: Tensor | None = None,
    max_seqlen_k: Tensor | None = None,
    scale: Scale | None = None,
    causal_mask: Mask | None = None,
    window_size: Int | None = None,
) -> Type:
    """Attention within each of several sequences that lie end to end, between the given offsets."""
    return _attend(window_size, None, queries=queries, keys=keys, values=values)
