"""Keeps a lowered program, which calls its kernels directly, from writing to the caller's arrays."""

from typing import Any

from relaxscript.interpreter.vm.functions import LoopNest
from relaxscript.ir import Apply, Binding, Call, ExternFunc, Function, GlobalVar, Module, Tuple
from relaxscript.ir.traversal import walk


def overwrites_inputs(module: Module) -> bool:
    """Whether a kernel is called directly on a buffer that it writes and the program did not allocate.

    A program that uses an in-place op has asked for its inputs to change, and is left to do so.
    """
    kernels = {
        name: LoopNest(function, module)
        for name, function in module.functions.items()
        if not isinstance(function, Function | ExternFunc)
    }
    functions = [function for function in module.functions.values() if isinstance(function, Function)]
    allocated, found = set[Any](), False
    bindings = (node for node in walk(functions) if isinstance(node, Binding))
    for binding in bindings if kernels else ():
        value = binding.value
        callee, args = (value.callee, value.args) if isinstance(value, Apply) else (None, ())
        if isinstance(value, Call):
            if "inplace" in value.op.name:
                return False
            if value.op.name.endswith("alloc_tensor"):
                allocated.add(binding.var)
            elif value.op.name == "vm.call_tir_dyn" and isinstance(value.args[1], Tuple):
                callee, args = value.args[0], value.args[1].fields
        if isinstance(callee, GlobalVar) and callee.name in kernels:
            found |= any(args[i] not in allocated for i in kernels[callee.name].written if i < len(args))
    return found
