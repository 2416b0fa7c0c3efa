"""Models in PyTorch's style, traced into Relax. Every op of `nn.op` is also here, as `nn.add`."""

from relaxscript.nn import op, spec
from relaxscript.nn.effects import Effect, KVCache
from relaxscript.nn.layers import (
    GELU,
    Conv1D,
    Conv2D,
    Conv3D,
    ConvTranspose1D,
    Embedding,
    GroupNorm,
    Identity,
    LayerNorm,
    Linear,
    ReLU,
    RMSNorm,
    SiLU,
)
from relaxscript.nn.module import Module, ModuleDict, ModuleList, ParameterDict, ParameterList
from relaxscript.nn.op import *  # noqa: F403
from relaxscript.nn.parameter import Parameter, get_default_dtype, set_default_dtype
from relaxscript.nn.tensor import Tensor

__all__ = [
    "GELU", "Conv1D", "Conv2D", "Conv3D", "ConvTranspose1D", "Effect", "Embedding", "GroupNorm", "Identity",
    "KVCache", "LayerNorm", "Linear", "Module", "ModuleDict", "ModuleList", "Parameter", "ParameterDict",
    "ParameterList", "RMSNorm", "ReLU", "SiLU", "Tensor", "get_default_dtype", "op", "set_default_dtype",
    "spec",
]  # fmt: skip
__all__ += op.__all__
