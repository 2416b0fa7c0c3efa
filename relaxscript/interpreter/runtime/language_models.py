"""The builtins for language models, by their names after `vm.builtin.`."""

from collections.abc import Callable
from typing import Any

from relaxscript.interpreter.runtime import attention, plain_cache, sampling
from relaxscript.interpreter.runtime.checks import method
from relaxscript.interpreter.runtime.paged_cache import PagedCache
from relaxscript.interpreter.runtime.plain_cache import PlainCache
from relaxscript.interpreter.runtime.recurrent_state import RecurrentState
from relaxscript.interpreter.runtime.states import State

_Builtins = dict[str, Callable[..., Any]]
_CACHE = "attention_kv_cache_"


def _methods(prefix: str, kind: type[Any], names: str) -> _Builtins:
    return {prefix + name: method(kind, name) for name in names.split()}


def _functions(prefix: str, *functions: Callable[..., Any]) -> _Builtins:
    return {prefix + function.__name__: function for function in functions}


_ATTENTION = _functions(
    _CACHE,
    attention.append_mla_kv,
    attention.attention_with_fused_qkv,
    attention.attention_with_shared_kv,
    attention.cross_attention,
    attention.debug_get_kv,
    attention.debug_get_kv_mla,
    attention.merge_attn_output_inplace,
    attention.self_attention,
)
_RECURRENT = _methods("rnn_state_", RecurrentState, "get set debug_get")
_PAGED = {
    **_methods(_CACHE, PagedCache, "commit_accepted_token_tree_nodes enable_sliding_window_for_seq empty"),
    **_methods(_CACHE, PagedCache, "get_num_available_pages get_query_positions"),
    **_methods(_CACHE, PagedCache, "get_sequence_length get_total_sequence_length"),
    **_ATTENTION,
}
# These only pass their tensors to the module's kernels, which track undefined elements themselves.
CALL_KERNELS = (*_ATTENTION, *_RECURRENT)
# For the builtin that makes a state, those that take it as their first argument.
USERS = {
    f"vm.builtin.{maker}": {f"vm.builtin.{name}" for name in users}
    for maker, users in (("paged_attention_kv_cache_create", _PAGED), ("rnn_state_create", _RECURRENT))
}
BUILTINS: _Builtins = {
    "paged_attention_kv_cache_create": PagedCache,
    "rnn_state_create": RecurrentState,
    **_methods("kv_state_", State, "add_sequence fork_sequence remove_sequence popn clear"),
    **_methods("kv_state_", State, "begin_forward end_forward"),
    **_PAGED,
    **_RECURRENT,
    _CACHE + "create": PlainCache,
    **_methods(_CACHE, PlainCache, "append update view window_override"),
    _CACHE + "window_override_with_sinks": method(PlainCache, "window_override"),
    **_functions(_CACHE, plain_cache.array_clear, plain_cache.array_popn),
    **_functions(
        "",
        sampling.apply_presence_and_frequency_penalty,
        sampling.apply_repetition_penalty,
        sampling.apply_softmax_with_temperature,
        sampling.multinomial_from_uniform,
        sampling.sample_top_p_from_logits,
        sampling.sample_top_p_from_prob,
    ),
}
