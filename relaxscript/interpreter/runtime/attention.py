"""The builtins that read and write a paged cache. Each chooses among the module's kernels and calls them.

A step's attention has two parts: among its own tokens (*self*, by a ragged kernel), and to those in the pages
(*cross*). Each part also gives the log of its sum of exponentials, `lse`, by which the two are merged.
"""

from typing import Any

import numpy as np

from relaxscript.interpreter import undefined
from relaxscript.interpreter.kernels.registry import Array
from relaxscript.interpreter.runtime import checks
from relaxscript.interpreter.runtime.cache_config import Attention, Config, Rotary
from relaxscript.interpreter.runtime.checks import misuse
from relaxscript.interpreter.runtime.page_table import int32
from relaxscript.interpreter.runtime.paged_cache import PagedCache
from relaxscript.interpreter.undefined import Holes, Origin

# TVM's runtime gives sliding layers this scale and base for rotary positions, whatever the cache was given.
_SLIDING_LAYER_ROTARY = 1.0, 10000.0


def _new(shape: tuple[int, ...], dtype: Any) -> Array:
    return undefined.allocated(np.zeros(shape, dtype))


def _config(cache: Any, layer: Any, latent: bool | None = None) -> Config:
    """latent: whether the layer must have latent attention, or must not."""
    config = checks.instance(cache, PagedCache, "cache").config
    if checks.integer(layer, "layer_id") not in config.layers:
        raise misuse(
            f"the cache has the layers {min(config.layers)} to {max(config.layers)}, and no layer {layer}"
        )
    if latent is not None and latent != (config.layers[layer] is Attention.LATENT):
        raise misuse(f"this builtin is not for layer {layer}, which has {'no ' * latent}latent attention")
    return config


def _pages_to_read(cache: PagedCache, layer: int) -> Array:
    step = cache.step
    if layer in step.incomplete:
        seq_id = step.incomplete[layer]
        first = step.before[seq_id].unwritten[layer]
        message = f"layer {layer} has no keys for token {first} of the sequence {seq_id}: its step never ran"
        raise misuse(message, "remove those tokens with vm.builtin.kv_state_popn")
    return cache.memory[layer]


def _self(
    cache: PagedCache, layer: int, scale: float, q: Array, k: Array, v: Array, o: Array, lse: Array
) -> None:
    config, step = cache.config, cache.step
    inline = config.rotary is Rotary.IN_ATTENTION and config.layers[layer] is not Attention.LATENT
    rotary = int(inline), config.rotary_scale, config.rotary_theta
    inputs = q, step.indptr, k, v, step.indptr, step.positions
    if step.tree is None:
        config.kernels.ragged(*inputs, step.first_positions, o, lse, 1, *rotary, scale)
    elif step.stores_first:
        raise misuse("self-attention alone cannot extend a token tree from an earlier step")
    else:
        config.kernels.ragged_tree(*inputs, *step.tree, o, lse, *rotary, scale)


def _cross(cache: PagedCache, layer: int, scale: float, q: Array, o: Array, lse: Array) -> None:
    config, step, kind, kernels = cache.config, cache.step, cache.config.layers[layer], cache.config.kernels
    pages, sliding = _pages_to_read(cache, layer), kind is Attention.SLIDING
    table = step.layer_table if sliding else step.table
    if kind is Attention.LATENT:
        kernels.latent_prefill(q, step.indptr, pages, *table[:3], o, lse, 0, scale)
        return
    frequencies = _SLIDING_LAYER_ROTARY if sliding else (config.rotary_scale, config.rotary_theta)
    numbers = int(config.rotary is Rotary.IN_ATTENTION), *frequencies, scale
    arrays = pages, *table, step.positions, o, lse
    if step.tree is not None and step.stores_first:
        kernels.paged_tree(q, step.indptr, *arrays, *numbers, *step.tree)
    elif step.decodes:
        (kernels.sliding_decode if sliding or config.slides else kernels.decode)(q, *arrays, *numbers)
    else:
        prefill = kernels.sliding_prefill if sliding or config.slides else kernels.prefill
        prefill(q, step.indptr, *arrays, int(sliding and config.masks_window), *numbers)


def _both(cache: PagedCache, layer: int, scale: float, q: Array, k: Array, v: Array, o: Array) -> None:
    lse = _new(o.shape[:2], np.float32)
    if cache.step.stores_first:
        _cross(cache, layer, scale, q, o, lse)
        return
    _self(cache, layer, scale, q, k, v, o, lse)
    if cache.step.table.pages.size:
        past = _new(o.shape, o.dtype), _new(lse.shape, lse.dtype)
        _cross(cache, layer, scale, q, *past)
        cache.config.kernels.merge(o, lse, *past)


def store(cache: PagedCache, layer: int, *data: Array) -> None:
    """Write the step's keys and values, or its latent vectors, to their slots."""
    kernels = cache.config.kernels
    (kernels.append if len(data) == 2 else kernels.append_latent)(
        cache.memory[layer], *data, cache.step.slots
    )
    cache.step.stored.add(layer)


def attention_with_fused_qkv(cache: PagedCache, layer_id: int, sm_scale: float, qkv: Array, o: Array) -> None:
    config, scale = _config(cache, layer_id, latent=False), checks.real(sm_scale, "sm_scale")
    step, heads, size, dtype = cache.step, config.query_heads, config.key_size, config.dtype
    rows, tokens = len(checks.tensor(qkv, "qkv", (-1, heads + 2 * config.kv_heads, size), dtype)), step.tokens
    checks.output(o, "o", (rows, heads, size), dtype)
    if rows < tokens:
        raise misuse(f"the step has {tokens} tokens, but `qkv` has {rows}")
    _pages_to_read(cache, layer_id)
    q, k, v = (_new((tokens, count, size), dtype) for count in (heads, config.kv_heads, config.kv_heads))
    rotates = (
        int(config.rotary is Rotary.BEFORE_STORING)
        if config.rotary_factors is None
        else config.rotary_factors
    )
    config.kernels.split_rotary(qkv if rows == tokens else qkv[:tokens], step.positions, q, k, v, rotates)
    undefined.to_fill(o)
    if rows > tokens:
        # TVM allows padding, as CUDA graphs need it.
        origin = Origin(f"the step has {tokens} tokens, but `qkv` has {rows}", undefined.running.get())
        undefined.mark(o[tokens:], Holes(None, lambda _: origin))
        o = o[:tokens]
    if step.stores_first:
        store(cache, layer_id, k, v)
    _both(cache, layer_id, scale, q, k, v, o)
    if not step.stores_first:
        store(cache, layer_id, k, v)


def attention_with_shared_kv(
    cache: PagedCache, layer_id: int, sm_scale: float, q: Array, k: Array, v: Array, o: Array
) -> None:
    """Attention to the keys of another layer. `k` and `v` are that layer's for this step."""
    config, scale = _config(cache, layer_id, latent=False), checks.real(sm_scale, "sm_scale")
    tokens = cache.step.tokens
    checks.tensor(q, "q", (tokens, config.query_heads, config.key_size), config.dtype)
    checks.tensor(k, "k", (tokens, config.kv_heads, config.key_size), config.dtype)
    checks.tensor(v, "v", (tokens, config.kv_heads, config.value_size), config.dtype)
    checks.output(o, "o", (tokens, config.query_heads, config.value_size), config.dtype)
    _require_stored(cache, layer_id)
    undefined.to_fill(o)
    _both(cache, layer_id, scale, q, k, v, o)


def _require_stored(cache: PagedCache, layer: int) -> None:
    if cache.step.stores_first and layer not in cache.step.stored:
        raise misuse(f"layer {layer} has not stored the keys of this step yet")


def self_attention(
    cache: PagedCache, layer_id: int, sm_scale: float, q: Array, k: Array, v: Array, o: Array, lse: Array
) -> None:
    config, scale = _config(cache, layer_id), checks.real(sm_scale, "sm_scale")
    for name, value in ("q", q), ("k", k), ("v", v):
        checks.tensor(value, name, (cache.step.tokens, -1, -1), config.dtype)
    checks.output(o, "o", (*q.shape[:2], -1), config.dtype)
    undefined.to_fill(o, checks.output(lse, "lse", q.shape[:2], "float32"))
    _self(cache, layer_id, scale, q, k, v, o, lse)


def cross_attention(
    cache: PagedCache, layer_id: int, sm_scale: float, q: Array, o: Array, lse: Array
) -> None:
    config, scale = _config(cache, layer_id), checks.real(sm_scale, "sm_scale")
    rows = cache.step.tokens, config.query_heads
    checks.tensor(q, "q", (*rows, config.key_size), config.dtype)
    checks.output(o, "o", (*rows, config.value_size), config.dtype)
    checks.output(lse, "lse", rows, "float32")
    _require_stored(cache, layer_id)
    undefined.to_fill(o, lse)
    # With nothing in the pages TVM calls no kernel, and the outputs stay undefined.
    if cache.step.table.pages.size:
        _cross(cache, layer_id, scale, q, o, lse)


def append_mla_kv(cache: PagedCache, layer_id: int, kv: Array) -> PagedCache:
    config = _config(cache, layer_id, latent=True)
    store(cache, layer_id, checks.tensor(kv, "kv", (cache.step.tokens, config.key_size), config.dtype))
    return cache


def merge_attn_output_inplace(
    cache: PagedCache, o: Array, lse: Array, other_o: Array, other_lse: Array
) -> tuple[Array, Array]:
    checks.instance(cache, PagedCache, "cache").config.kernels.merge_outputs(o, lse, other_o, other_lse)
    return o, lse


def _debug_get(cache: PagedCache, seq_id: int, start: int, end: int, latent: bool, **outputs: Array) -> None:
    config, sequence = checks.instance(cache, PagedCache, "cache").config, cache.sequence(seq_id)
    tokens = range(checks.integer(start, "start", 0), checks.integer(end, "end", start + 1, sequence.length))
    shape = len(config.layers), len(tokens), *[config.kv_heads] * (not latent), config.key_size
    for layer in config.layers:
        _config(cache, layer, latent)
        if sequence.unwritten.get(layer, end) < end:
            raise misuse(
                f"layer {layer} has no keys for token {sequence.unwritten[layer]}: its step never ran"
            )
    undefined.to_fill(*[checks.output(array, name, shape, config.dtype) for name, array in outputs.items()])
    slots = int32(sequence.slots(tokens, config.page_size))
    for index, memory in enumerate(cache.memory.values()):
        config.kernels.debug_get(memory, slots, *outputs.values(), index)


def debug_get_kv(cache: PagedCache, seq_id: int, start: int, end: int, k: Array, v: Array) -> None:
    _debug_get(cache, seq_id, start, end, False, k=k, v=v)


def debug_get_kv_mla(cache: PagedCache, seq_id: int, start: int, end: int, kv: Array) -> None:
    _debug_get(cache, seq_id, start, end, True, kv=kv)
