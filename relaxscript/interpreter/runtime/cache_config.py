"""The arguments of `vm.builtin.paged_attention_kv_cache_create`: sizes, and the module's kernels."""

from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from relaxscript.diagnostics import Error, fault
from relaxscript.interpreter import undefined
from relaxscript.interpreter.kernels.registry import Array
from relaxscript.interpreter.runtime import checks
from relaxscript.interpreter.runtime.checks import misuse
from relaxscript.interpreter.vm.functions import Extern, LoopNest

Kernel = Callable[..., Any]
_ARGUMENTS = 28
# The window of sliding layers, in the releases of TVM that have no argument for it.
_FIXED_LAYER_WINDOW = 1024
_RAGGED_TREE_PARAMETERS = 14


class Attention(IntEnum):
    FULL = 0
    # Multi-head latent attention, which keeps one compressed vector for each token.
    LATENT = 1
    SLIDING = 3


class Rotary(IntEnum):
    NONE = 0
    BEFORE_STORING = 1
    IN_ATTENTION = 2


class Kernels(NamedTuple):
    append: Kernel
    append_latent: Kernel
    ragged: Kernel
    prefill: Kernel
    decode: Kernel
    sliding_prefill: Kernel
    sliding_decode: Kernel
    paged_tree: Kernel
    ragged_tree: Kernel
    latent_prefill: Kernel
    merge: Kernel
    merge_outputs: Kernel
    split_rotary: Kernel
    copy_page: Kernel
    debug_get: Kernel
    compact: Kernel


class Config(NamedTuple):
    total_pages: int
    page_size: int
    chunk_size: int
    # By the number that the model gives each layer.
    layers: dict[int, Attention]
    query_heads: int
    kv_heads: int
    key_size: int
    value_size: int
    dtype: np.dtype[Any]
    # Whether a sequence may have a window. A cache with sliding layers has `layer_window` instead.
    slides: bool
    layer_window: int
    # Whether the sliding prefill kernel applies the layer's window itself, as in releases that take it as an
    # argument.
    masks_window: bool
    rotary: Rotary
    rotary_scale: float
    rotary_theta: float
    rotary_factors: Array | None
    kernels: Kernels

    def page_shape(self, layer: int) -> tuple[int, ...]:
        rows = self.page_size, self.key_size
        return rows if self.layers[layer] is Attention.LATENT else (2, self.kv_heads, *rows)


class Absent:
    """Stands for a kernel that the cache was made without."""

    def __init__(self, role: str) -> None:
        self.role = role

    def __call__(self, *args: Any) -> None:
        raise misuse(f"this needs the {self.role.replace('_', ' ')} kernel, which the cache was made without")


def _unsupported(what: str, help: str | None = None) -> Error:
    return fault("cannot-run", f"a paged cache cannot run with {what}", help=help)


def read_config(args: tuple[Any, ...]) -> Config:
    if len(args) not in (_ARGUMENTS, _ARGUMENTS + 1):
        raise _unsupported(f"{len(args)} arguments", f"it takes {_ARGUMENTS}, as in TVM 0.20 and later")
    sizes, bounds = checks.integers(args[0], "cache_config", 0), checks.integers(args[1], "layer_indptr", 0)
    if len(sizes) not in (5, 6):
        raise misuse(f"expected 5 or 6 sizes in `cache_config`, found {len(sizes)}")
    if len(bounds) != 2:
        raise _unsupported("its layers divided among pipeline stages")
    if checks.integer(args[7], "enable_kv_transfer"):
        raise _unsupported("transfer of its pages to other machines")
    names = "max_batch_size", "max_total_seq_len", "prefill_chunk_size", "page_size"
    sequences, tokens, chunk_size, page_size = (
        checks.integer(*pair, 1) for pair in zip(sizes, names, strict=False)
    )
    kinds = checks.integers(args[6], "attn_kinds")
    if not bounds[0] < bounds[1] <= len(kinds):
        raise misuse(f"`layer_indptr` is {bounds}, but `attn_kinds` has {len(kinds)} layers")
    if unknown := set(kinds) - set(Attention):
        raise _unsupported(f"attention of kind {min(unknown)}")
    slides = bool(sizes[4]) and Attention.SLIDING not in kinds
    if slides and Attention.LATENT in kinds:
        raise misuse("latent attention cannot have a sliding window")
    rotary = Rotary(checks.integer(args[8], "rope_mode", 0, 2))
    # The positions of the keys change when a window moves.
    rotary = Rotary.IN_ATTENTION if sizes[4] and rotary else rotary
    factors = args[11].copy() if isinstance(args[11], np.ndarray) else None
    if factors is not None and rotary is not Rotary.BEFORE_STORING:
        raise misuse("`rope_ext_factors` need `rope_mode` 1, and no sliding window")
    names = "num_qo_heads", "num_kv_heads", "qk_head_dim", "v_head_dim"
    query_heads, kv_heads, key_size, value_size = (
        checks.integer(*pair, 1) for pair in zip(args[2:], names, strict=False)
    )
    return Config(
        total_pages=-(-tokens // page_size) + 1 + 2 * sequences * bool(sizes[4]),
        page_size=page_size,
        chunk_size=chunk_size,
        layers={layer: Attention(kinds[layer]) for layer in range(*bounds)},
        query_heads=query_heads,
        kv_heads=kv_heads,
        key_size=key_size,
        value_size=value_size,
        dtype=checks.tensor(args[12], "init").dtype,
        slides=slides,
        layer_window=checks.integer((*sizes, _FIXED_LAYER_WINDOW)[5], "layer_sliding_window_size", 1),
        masks_window=len(sizes) == 6,
        rotary=rotary,
        rotary_scale=checks.real(args[9], "rotary_scale"),
        rotary_theta=checks.real(args[10], "rotary_theta"),
        rotary_factors=factors,
        kernels=_kernels(args[13:_ARGUMENTS]),
    )


def _kernels(args: tuple[Any, ...]) -> Kernels:
    merges = (*checks.items(args[10], "f_merge_inplace"), None, None)[:2]
    given = (*args[:2], *map(_of_backend, args[2:10]), *merges, *args[11:])
    pairs = zip(given, Kernels._fields, strict=True)
    kernels = Kernels._make(_as_kernel(kernel, role) for kernel, role in pairs)
    # TVM's frontend passes these two in the wrong order for a CPU.
    paged = kernels.paged_tree
    if isinstance(paged, LoopNest) and len(paged.function.params) == _RAGGED_TREE_PARAMETERS:
        return kernels._replace(paged_tree=kernels.ragged_tree, ragged_tree=paged)
    return kernels


def _as_kernel(function: Any, role: str) -> Kernel:
    if not callable(function):
        return Absent(role)
    if isinstance(function, LoopNest | Extern):
        return function

    def from_python(*args: Any) -> None:
        undefined.pass_to_host(args, f"the {role} kernel")
        function(*args)

    return from_python


def _of_backend(entry: Any) -> Kernel | None:
    """An attention kernel comes after the name of its backend."""
    backend, kernel = (*checks.items(entry, "an attention kernel"), None, None)[:2]
    if backend not in (None, "tir", "tirx"):
        raise _unsupported(f"the kernels of {backend}", "use the module's `create_tir_paged_kv_cache`")
    return checks.function(kernel, "an attention kernel") if backend else None
