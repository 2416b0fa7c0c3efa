"""The usual layers, with the arguments and the parameters' names that TVM and PyTorch give them."""

from collections.abc import Sequence
from typing import ClassVar, Self

from relaxscript.diagnostics import fault
from relaxscript.ir import Dim
from relaxscript.ir.arith import dims
from relaxscript.nn import op
from relaxscript.nn.axes import Axes, Axis, names
from relaxscript.nn.module import Module
from relaxscript.nn.parameter import Parameter
from relaxscript.nn.spatial import Steps
from relaxscript.nn.tensor import Tensor


class Identity(Module):
    def forward(self, x: Tensor) -> Tensor:
        return x


class ReLU(Module):
    def forward(self, x: Tensor) -> Tensor:
        return op.relu(x)


class SiLU(Module):
    def forward(self, x: Tensor) -> Tensor:
        return op.silu(x)


class GELU(Module):
    def forward(self, x: Tensor) -> Tensor:
        return op.gelu(x)


class Linear(Module):
    """`x @ weight.T + bias`, on the last axis."""

    def __init__(
        self,
        in_features: Dim | str,
        out_features: Dim | str,
        bias: bool = True,
        dtype: str | None = None,
        out_dtype: str | None = None,
    ) -> None:
        self.in_features, self.out_features, self.out_dtype = in_features, out_features, out_dtype
        self.weight = Parameter((out_features, in_features), dtype)
        self.bias = Parameter((out_features,), out_dtype or dtype) if bias else None

    def forward(self, x: Tensor) -> Tensor:
        product = op.matmul(x, op.permute_dims(self.weight), self.out_dtype)
        return product if self.bias is None else product + self.bias

    def to(self, dtype: str | None = None) -> Self:
        self.weight.to(dtype)
        if self.bias is not None:
            self.bias.to(self.out_dtype or dtype)
        return self


def _per_group(channels: Dim, groups: int) -> Dim:
    if groups < 1 or dims.differ(channels % groups, 0):
        raise fault("shape-mismatch", f"{channels} channels cannot form {groups} groups")
    return channels // groups


class _Convolution(Module):
    _rank: ClassVar[int]

    def __init__(
        self,
        in_channels: Dim,
        out_channels: Dim,
        kernel_size: Steps,
        stride: Steps = 1,
        padding: Steps = 0,
        dilation: Steps = 1,
        groups: int = 1,
        bias: bool = True,
        dtype: str | None = None,
        data_layout: str | None = None,
    ) -> None:
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size = (
            list(kernel_size) if isinstance(kernel_size, Sequence) else [kernel_size] * self._rank
        )
        self.stride, self.padding, self.dilation, self.data_layout = stride, padding, dilation, data_layout
        self.weight = Parameter((out_channels, _per_group(in_channels, groups), *self.kernel_size), dtype)
        self.bias = Parameter((out_channels,), dtype) if bias else None

    def forward(self, x: Tensor) -> Tensor:
        convolve = (op.conv1d, op.conv2d, op.conv3d)[self._rank - 1]
        steps = self.stride, self.padding, self.dilation
        return convolve(x, self.weight, self.bias, *steps, self.groups, self.data_layout)


class Conv1D(_Convolution):
    _rank = 1


class Conv2D(_Convolution):
    """Takes a named tensor in any order of NCHW; one without names is in `data_layout`, or NCHW."""

    _rank = 2


class Conv3D(_Convolution):
    _rank = 3


class ConvTranspose1D(Module):
    def __init__(
        self,
        in_channels: Dim,
        out_channels: Dim,
        kernel_size: int,
        stride: int = 1,
        padding: int = 0,
        output_padding: int = 0,
        dilation: int = 1,
        groups: int = 1,
        bias: bool = True,
        dtype: str | None = None,
    ) -> None:
        self.stride, self.padding, self.output_padding = stride, padding, output_padding
        self.dilation, self.groups = dilation, groups
        self.weight = Parameter((in_channels, _per_group(out_channels, groups), kernel_size), dtype)
        self.bias = Parameter((out_channels,), dtype) if bias else None

    def forward(self, x: Tensor) -> Tensor:
        steps = self.stride, self.padding, self.output_padding, self.dilation
        return op.conv1d_transpose(x, self.weight, self.bias, *steps, self.groups)


class Embedding(Module):
    """Looks up a row of `dim` numbers for each index."""

    def __init__(self, num: Dim | str, dim: Dim | str, dtype: str | None = None) -> None:
        self.num, self.dim = num, dim
        self.weight = Parameter((num, dim), dtype)

    def forward(self, x: Tensor) -> Tensor:
        if x.ndim == 1:
            return op.take(self.weight, x, axis=0)
        return op.take(self.weight, x.reshape(-1), axis=0).reshape(*x.shape, self.weight.shape[1])


class LayerNorm(Module):
    def __init__(
        self,
        normalized_shape: Dim | Sequence[Dim],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        dtype: str | None = None,
    ) -> None:
        self.normalized_shape, self.eps = normalized_shape, eps
        shape = normalized_shape if isinstance(normalized_shape, Sequence) else [normalized_shape]
        self.weight = Parameter(shape, dtype) if elementwise_affine else None
        self.bias = Parameter(shape, dtype) if elementwise_affine else None

    def forward(self, x: Tensor) -> Tensor:
        return op.layer_norm(x, self.normalized_shape, self.weight, self.bias, self.eps)


class RMSNorm(Module):
    def __init__(
        self,
        hidden_size: Dim,
        axes: Axes = -1,
        epsilon: float = 1e-5,
        bias: bool = True,
        dtype: str | None = None,
    ) -> None:
        self.axes, self.epsilon = axes, epsilon
        self.weight = Parameter((hidden_size,), dtype)
        self.bias = Parameter((hidden_size,), dtype) if bias else None

    def forward(self, x: Tensor) -> Tensor:
        result = op.rms_norm(x, self.weight, self.axes, self.epsilon)
        if self.bias is None:
            return result
        return result + self.bias.named(x.order and names(x.order, self.axes))


class GroupNorm(Module):
    def __init__(
        self,
        num_groups: int,
        num_channels: Dim,
        eps: float = 1e-5,
        affine: bool = True,
        dtype: str | None = None,
    ) -> None:
        self.num_groups, self.num_channels, self.eps = num_groups, num_channels, eps
        self.weight = Parameter((num_channels,), dtype) if affine else None
        self.bias = Parameter((num_channels,), dtype) if affine else None

    def forward(self, x: Tensor, channel_axis: Axis | None = None, axes: Axes | None = None) -> Tensor:
        return op.group_norm(x, self.num_groups, self.weight, self.bias, self.eps, channel_axis, axes)
