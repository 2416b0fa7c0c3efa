"""What TVM fills into a target, so that `I.vdevice("cuda")` equals the long form that a dump shows."""

from collections.abc import Mapping
from typing import Any

from relaxscript.diagnostics import fault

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
    "nvptx": {
        "keys": ("cuda", "gpu"), "mcpu": "sm_50", "mtriple": "nvptx64-nvidia-cuda", "max_num_threads": 1024,
        "thread_warp_size": 32,
    },
    "rocm": {
        **_SMALL_BLOCKS, "mcpu": "gfx900", "mtriple": "amdgcn-amd-amdhsa-hcc", "thread_warp_size": 64,
        "max_shared_memory_per_block": 65536,
    },
    "hexagon": {"keys": ("hexagon", "cpu")},
    "cuda_host": {"keys": ("cpu",)},
    **{kind: {"keys": ()} for kind in ("ext_dev", "composite", "trn", "test")},
}  # fmt: skip
_LIST_OPTIONS = ("keys", "libs", "mattr", "cl-opt", "llvm-options")
_TEXT_OPTIONS = ("arch", "device", "mcpu", "mtriple", "march", "mabi", "mfloat-abi", "model", "tag", "host")
_FLAG_PREFIXES = ("supports_", "fast-math")


def as_mapping(target: str | Mapping[str, Any]) -> dict[str, Any]:
    """The options as written. A string is a kind or a tag, and up to 0.23 could go on as "-mcpu=skylake"."""
    if not isinstance(target, str):
        return dict(target)
    if target.lstrip().startswith("{"):
        return _from_json(target)
    import shlex

    try:
        kind, *flags = shlex.split(target) or [""]
    except ValueError:
        raise fault("bad-argument", "this target has a quote that is not closed") from None
    options: dict[str, Any] = {"tag" if "/" in kind else "kind": kind}
    for flag in flags:
        name, equals, value = flag.lstrip("-").partition("=")
        options[name] = _flag_value(name, value) if equals else True
    return options


def _from_json(text: str) -> dict[str, Any]:
    import json

    def with_tuples(options: dict[str, Any]) -> dict[str, Any]:
        return {name: tuple(value) if isinstance(value, list) else value for name, value in options.items()}

    try:
        return dict(json.loads(text, object_hook=with_tuples))
    except (ValueError, RecursionError):
        raise fault("bad-argument", "this target starts with `{`, but is not JSON") from None


def _flag_value(name: str, value: str) -> Any:
    if name in _LIST_OPTIONS:
        return tuple(filter(None, value.split(",")))
    if name.startswith(_FLAG_PREFIXES):
        return value.lower() not in ("0", "false")
    return int(value) if name not in _TEXT_OPTIONS and value.isdecimal() and len(value) < 20 else value


def without_flags(target: str | Mapping[str, Any]) -> str | Mapping[str, Any]:
    """The target as TVM 0.27 reads it, which takes options only in a dict."""
    if isinstance(target, str) and len(target.split()) <= 1:
        return target
    options = as_mapping(target)
    return options | {"host": without_flags(options["host"])} if _has_host(options) else options


def _has_host(options: Mapping[str, Any]) -> bool:
    return isinstance(options.get("host"), str | Mapping)


def chosen_options(target: str | Mapping[str, Any]) -> dict[str, Any]:
    """The target's kind, and each option that is not at its default or derived from the others."""
    options = as_mapping(target)
    tag = str(options.get("tag", ""))
    kind = str(options.get("kind", "cuda" if tag.startswith("nvidia/") else tag))
    defaults = {"tag": "", "keys": (kind, "gpu"), **_DEFAULTS.get(kind, {})}
    if "device" in options:
        defaults["keys"] = (options["device"], *defaults["keys"])
    elif str(options.get("mtriple", "")).startswith(("arm", "aarch64")):
        defaults["keys"] = ("arm_cpu", *defaults["keys"])
    if kind == "webgpu" and options.get("supports_subgroups"):
        defaults["thread_warp_size"] = 32
    if _has_host(options):
        options["host"] = chosen_options(options["host"])
    chosen = {
        name: value
        for name, value in options.items()
        if not name.startswith("feature.") and (name not in defaults or value != defaults[name])
    }
    return chosen | {"kind": kind}
