"""What TVM fills into a target, so that `I.vdevice("cuda")` equals the long form that a dump shows."""

from collections.abc import Mapping
from typing import Any

_SMALL_BLOCKS = {"max_num_threads": 256, "max_threads_per_block": 256}
# As TVM 0.27 for x86-64 Linux has them when it finds no device.
_DEFAULTS: dict[str, dict[str, Any]] = {
    "llvm": {"keys": ("cpu",), "mtriple": "x86_64-conda-linux-gnu"},
    "c": {"keys": ("cpu",)},
    "cuda": {"arch": "sm_50", "max_num_threads": 1024, "thread_warp_size": 32},
    "metal": {
        **_SMALL_BLOCKS, "max_function_args": 31, "max_shared_memory_per_block": 32768,
        "thread_warp_size": 16,
    },
    "opencl": {
        **_SMALL_BLOCKS, "image_base_address_alignment": 64, "max_function_args": 128, "thread_warp_size": 1,
        "max_shared_memory_per_block": 16384, "texture_depth_limit": 2048, "texture_spatial_limit": 16384,
    },
    "vulkan": {**_SMALL_BLOCKS, "supports_float32": True, "supports_int32": True, "thread_warp_size": 1},
    "webgpu": {
        "max_num_threads": 256, "max_shared_memory_per_block": 32768, "supports_subgroups": False,
        "thread_warp_size": 1,
    },
}  # fmt: skip


def chosen_options(target: str | Mapping[str, Any]) -> dict[str, Any]:
    """The target's kind, and each option that is not at its default."""
    if isinstance(target, str):
        kind, *flags = target.split() or [""]
        target = {flag.lstrip("-").partition("=")[0]: flag.partition("=")[2] for flag in flags}
        target |= {"kind": "cuda", "tag": kind} if kind.startswith("nvidia/") else {"kind": kind}
    kind = str(target.get("kind", ""))
    defaults = {"tag": "", "keys": (kind, "gpu"), **_DEFAULTS.get(kind, {})}
    chosen = {key: value for key, value in target.items() if key not in defaults or value != defaults[key]}
    return chosen | {"kind": kind}
