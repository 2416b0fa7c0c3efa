"""Ops that bring a tensor to zero mean or unit size along some axes, and then scale and shift it."""

from collections.abc import Sequence

from relaxscript.diagnostics import fault
from relaxscript.ir import TensorType, TupleType, Type
from relaxscript.ir.arith import dims
from relaxscript.ops import domains, layout_rules
from relaxscript.ops.kinds import Bool, Float, Int, Ints, Tensor
from relaxscript.ops.record import op
from relaxscript.ops.rules import normal_axes, normal_axis, require_float, require_same


def _fit(data: TensorType, axes: Sequence[int], name: str, **parameters: TensorType) -> bool:
    """Check that each parameter has the data's dtype, and its sizes along `axes`. Is that proved?"""
    if data.ndim >= 0:
        axes = normal_axes(axes, data.ndim, name)
    shapes = {} if data.dims is None else {"data": tuple(data.dims[axis] for axis in axes)}
    for parameter, ty in parameters.items():
        if ty.dtype != data.dtype:
            wanted, found = data.dtype or "unknown", ty.dtype or "unknown"
            message = f"expected the dtype of `data`, {wanted}, for `{parameter}`, found {found}"
            raise fault("dtype-mismatch", message, blame=[parameter, "data"])
        if ty.ndim != len(axes):
            message = f"expected rank {len(axes)} for `{parameter}`, found {ty}"
            raise fault("rank-mismatch", message, blame=[parameter])
        if ty.dims is not None:
            shapes[parameter] = ty.dims
    proved = True
    for axis, sizes in zip(axes, zip(*shapes.values(), strict=True), strict=False):
        require_same(f"sizes along axis {axis}", **dict(zip(shapes, sizes, strict=True)))
        proved &= all(dims.equal(size, sizes[0]) for size in sizes)
    return proved


def _rank_only(ty: TensorType) -> TensorType:
    return TensorType(None, ty.dtype, ndim=ty.ndim)


def _check_channel_axis(data: TensorType, channel_axis: int, axes: Sequence[int]) -> None:
    if data.ndim < 0:
        return
    if normal_axis(channel_axis, data.ndim, "channel_axis") in normal_axes(axes, data.ndim, "axes"):
        message = f"expected axes other than the channel axis {channel_axis}, found {list(axes)}"
        raise fault("bad-axis", message, blame=["axes", "channel_axis"])


@op("nn.batch_norm", layout=layout_rules.WITH_STATISTICS, domains=[domains.needs(domains.POSITIVE, 4)])
def batch_norm(
    data: Tensor,
    gamma: Tensor,
    beta: Tensor,
    moving_mean: Tensor,
    moving_var: Tensor,
    axis: Int,
    epsilon: Float = 1e-5,
    center: Bool = True,
    scale: Bool = True,
    momentum: Float = 0.1,
    training: Bool = True,
) -> Type:
    """Normalises each channel, and gives the result with the new moving mean and variance.

    In training it uses the batch's statistics, and moves the others towards them by `momentum`.
    """
    require_float(data=data)
    proved = _fit(
        data, [axis], "axis", gamma=gamma, beta=beta, moving_mean=moving_mean, moving_var=moving_var
    )
    results = data, moving_mean, moving_var
    return TupleType(results if proved else map(_rank_only, results))


@op("nn.layer_norm", layout=layout_rules.SAME_AXES)
def layer_norm(
    data: Tensor,
    gamma: Tensor,
    beta: Tensor,
    axes: Ints,
    epsilon: Float = 1e-5,
    center: Bool = True,
    scale: Bool = True,
) -> Type:
    """Brings the data to zero mean and unit variance over `axes`, times `gamma`, plus `beta`."""
    require_float(data=data)
    return data if _fit(data, axes, "axes", gamma=gamma, beta=beta) else _rank_only(data)


@op("nn.rms_norm", layout=layout_rules.SAME_AXES)
def rms_norm(data: Tensor, weight: Tensor, axes: Ints = (-1,), epsilon: Float = 1e-5) -> Type:
    """Divides the data by its root mean square over `axes`, and multiplies by `weight`."""
    require_float(data=data)
    return data if _fit(data, axes, "axes", weight=weight) else _rank_only(data)


@op("nn.group_norm", layout=layout_rules.SAME_AXES)
def group_norm(
    data: Tensor,
    gamma: Tensor,
    beta: Tensor,
    num_groups: Int,
    channel_axis: Int,
    axes: Ints,
    epsilon: Float = 1e-5,
    center: Bool = True,
    scale: Bool = True,
) -> Type:
    """Normalises each group of channels together over `axes`, then scales and shifts each channel."""
    require_float(data=data)
    _check_channel_axis(data, channel_axis, axes)
    if num_groups < 1:
        raise fault("bad-argument", f"expected at least one group, found {num_groups}", blame=["num_groups"])
    if data.dims and dims.differ(data.dims[channel_axis] % num_groups, 0):
        message = f"expected channels that divide into {num_groups} groups, found {data.dims[channel_axis]}"
        raise fault("shape-mismatch", message, blame=["data", "num_groups"])
    _fit(data, [channel_axis], "channel_axis", gamma=gamma)
    _fit(data, [channel_axis], "channel_axis", beta=beta)
    return data


@op("nn.instance_norm", layout=layout_rules.SAME_AXES)
def instance_norm(
    data: Tensor,
    gamma: Tensor,
    beta: Tensor,
    channel_axis: Int,
    axes: Ints,
    epsilon: Float = 1e-5,
    center: Bool = True,
    scale: Bool = True,
) -> Type:
    """Normalises each channel on its own over `axes`, then scales and shifts it."""
    _check_channel_axis(data, channel_axis, axes)
    _fit(data, [channel_axis], "channel_axis", gamma=gamma)
    _fit(data, [channel_axis], "channel_axis", beta=beta)
    return data
