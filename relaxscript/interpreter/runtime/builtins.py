"""The functions of TVM's virtual machine that lowered programs call by name, and that need no device."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from relaxscript.diagnostics import fault
from relaxscript.interpreter import values
from relaxscript.interpreter.kernels import calls, effects, memory, search, shapes
from relaxscript.interpreter.kernels.registry import Array
from relaxscript.interpreter.runtime import language_models
from relaxscript.interpreter.vm.functions import Partial

# What `match_shape` does with a dimension, and where `make_shape` finds one.
_EQUALS_NUMBER, _STORE, _IGNORE, _EQUALS_STORED = range(4)
_FROM_HEAP = 1


def _require(holds: bool, expected: str, value: Any, context: str) -> None:
    if not holds:
        found = values.describe(values.abstract_value(value))
        raise fault("type-mismatch", f"expected {expected}, found {found}", help=context or None)


def _check_tensor(value: Any, rank: int, *rest: Any) -> None:
    *dtype, context = rest
    _require(isinstance(value, np.ndarray), "a tensor", value, context)
    _require(rank in (-1, value.ndim), f"rank {rank}", value, context)
    _require(dtype in ([], [None], [value.dtype.name]), f"dtype {''.join(map(str, dtype))}", value, context)


def _check_length(value: Any, length: int, context: str) -> None:
    _require(isinstance(value, tuple), "a shape or a tuple", value, context)
    _require(length in (-1, len(value)), f"length {length}", value, context)


def _check_scalar(value: Any, dtype: str, context: str) -> None:
    _require(isinstance(value, int | float), f"a scalar of dtype {dtype}", value, context)


def _match_scalar(value: int, heap: Array, action: int, operand: int, context: str) -> None:
    if action == _STORE:
        heap[operand] = value
    elif action != _IGNORE:
        expected = heap[operand] if action == _EQUALS_STORED else operand
        _require(value == expected, f"the size {expected}", value, context)


def _match_shape(value: Any, heap: Array, rank: int, *rest: Any) -> None:
    *actions, context = rest
    shape = getattr(value, "shape", value)
    _check_length(shape, rank, context)
    for size, action, operand in zip(shape, actions[::2], actions[1::2], strict=True):
        _match_scalar(size, heap, action, operand, context)


def _make_scalar(heap: Array, source: int, operand: int) -> int:
    return int(heap[operand]) if source == _FROM_HEAP else operand


def _make_shape(heap: Array, rank: int, *sources: int) -> tuple[int, ...]:
    return tuple(_make_scalar(heap, *sources[2 * axis : 2 * axis + 2]) for axis in range(rank))


def _unique(x: Array, ordered: int, index: int, inverse: int, counts: int, axis: int | None = None) -> Any:
    return search.unique(x, bool(ordered), bool(index), bool(inverse), bool(counts), axis)


def _debug_print(place: str, tensor: Array) -> None:
    template = "{}: shape = {}, dtype = {}, data =\n{}"
    effects.print_((place, str(tensor.shape), tensor.dtype.name, tensor), format=template)


def _invoke_debug_function(find: Callable[[str], Any], effect: Any, name: str, *args: Any) -> Any:
    """The effect token is passed through, which keeps the call in order within a dataflow block."""
    find(name)(*args)
    return effect


_MACHINE: dict[str, Callable[..., Any]] = {
    "alloc_shape_heap": lambda size: values.allocate((size,), "int64"),
    "alloc_storage": memory.vm_alloc_storage,
    "alloc_tensor": lambda storage, offset, shape, dtype, device=0: memory.alloc_tensor(
        storage, offset, shape, dtype, device
    ),
    "check_func_info": lambda value, context: _require(callable(value), "a function", value, context),
    "check_prim_value_info": _check_scalar,
    "check_shape_info": _check_length,
    "call_tir_dyn": lambda function, *args: calls.call_tir_dyn(function, args),
    "check_string_info": lambda value, context: _require(isinstance(value, str), "a string", value, context),
    "check_tensor_info": _check_tensor,
    "check_tuple_info": _check_length,
    "copy": lambda value: value,
    "cuda_graph.get_cached_alloc": lambda function, entry: function(),
    "cuda_graph.run_or_capture": lambda function, args, entry, *shape: function(*args),
    "debug_print": _debug_print,
    "ensure_zero_offset": lambda tensor: tensor,
    "invoke_closure": lambda function, *args: function(*args),
    "make_closure": lambda function, *trailing: Partial(function, trailing),
    "make_prim_value": _make_scalar,
    "make_shape": _make_shape,
    "make_tuple": lambda *items: items,
    "match_prim_value": _match_scalar,
    "match_shape": _match_shape,
    "memory_manager.clear": lambda: None,
    "null_value": lambda: None,
    "read_if_cond": bool,
    "reshape": lambda tensor, shape: (tensor if tensor.flags.c_contiguous else values.copied(tensor)).reshape(
        shape
    ),
    "shape_of": np.shape,
    "shape_to_tensor": shapes.shape_to_tensor,
    "tensor_to_shape": shapes.tensor_to_shape,
    "to_device": lambda tensor, *device: tensor,
    "tuple_getitem": lambda items, index: items[index],
    "tuple_reset_item": lambda items, index: None,
}


def _named(prefix: str, names: str) -> tuple[str, ...]:
    return tuple(f"vm.builtin.{prefix}{name}" for name in names.split())


def _refuse(name: str, why: str, *args: Any) -> None:
    raise fault(
        "missing-extern", f'"{name}" is not built in: {why}', help="give it among the externs, to run it"
    )


_CHECKPOINTS = (
    "export_page_group finish_import get_checkpoint_metadata get_layout_hash import_page_group prepare_import"
)
_NOT_BUILT_IN = {
    _named("attention_kv_cache_", _CHECKPOINTS): "it saves or restores a checkpoint of a cache",
    _named("kv_cache_disagg_", "mark_send prepare_recv"): "it moves a cache's pages between machines",
    _named("tensor_cache.", "clear get load remove update")
    + _named("ndarray_cache.", "clear get load remove update")
    + _named("param_array_from_", "cache cache_by_name cache_by_name_unpacked")
    + _named(
        "param_module_from_", "cache cache_by_name"
    ): "it uses TVM's global store of weights, for which there is rx.load_weights",
    _named("", "call_py_func clear_py_func_registry get_py_func register_py_func"): (
        "it uses TVM's global registry of Python functions"
    ),
    _named("paged_attention_kv_cache_", "create_reduced"): "it makes the paged cache of TVM 0.19 and earlier",
    ("mlc.create_paged_kv_cache_generic",): (
        "it stands for a cache whose kernels MLC-LLM adds in DispatchKVCacheCreation, so use a later dump"
    ),
}
BUILTINS: dict[str, Callable[..., Any]] = {
    **{f"vm.builtin.{name}": function for name, function in (_MACHINE | language_models.BUILTINS).items()},
    **{name: partial(_refuse, name, why) for names, why in _NOT_BUILT_IN.items() for name in names},
    "relax.run.assert_op": lambda holds, text, *args: effects.assert_op(holds, args, (), format=text),
    "relax.run.nonzero": lambda tensor: np.array(np.nonzero(np.atleast_1d(tensor)), np.int64),
    "relax.run.print": lambda text, *args: effects.print_(args, format=text),
    "relax.run.shape_to_tensor": shapes.shape_to_tensor,
    "relax.run.unique": _unique,
}
# These builtins read no element, so their tensors may be undefined. The others count as host functions.
READ_NO_ELEMENTS = frozenset(
    f"vm.builtin.{name}"
    for name in (
        *("check_tensor_info", "check_tuple_info", "copy", "cuda_graph.run_or_capture", "ensure_zero_offset"),
        *("invoke_closure", "make_closure", "make_tuple", "match_shape", "reshape", "shape_of", "to_device"),
        *("tuple_getitem", "tuple_reset_item", "call_tir_dyn"),
        *language_models.CALL_KERNELS,
    )
)
# These call another host function by its name. Their first argument is a function that finds it.
CALLING_BY_NAME: dict[str, Callable[..., Any]] = {"vm.builtin.invoke_debug_func": _invoke_debug_function}
