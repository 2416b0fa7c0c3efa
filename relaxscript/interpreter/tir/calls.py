"""Lowering the calls that a kernel makes: of other kernels, of device kernels, and of packed functions."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from relaxscript.analysis.threads import is_device_kernel
from relaxscript.diagnostics import Error, fault
from relaxscript.interpreter.kernels.registry import Array
from relaxscript.interpreter.tir.algebra import ZERO, cast, number, value_of
from relaxscript.interpreter.tir.buffers import Pointer
from relaxscript.interpreter.tir.expressions import Expressions, element_of
from relaxscript.interpreter.tir.packed import packed_function
from relaxscript.interpreter.tir.statements import Call
from relaxscript.interpreter.tir.terms import Load, Term
from relaxscript.ir import GlobalVar, IntImm, PrimOp, tir

# Finds a kernel of the module by name, and gives it with the function that runs it.
Callees = Callable[[str], tuple[tir.PrimFunc, Callable[..., Any]]]
# A term and, if the argument is an array, the function that makes it from a memory and an offset.
Argument = tuple[Term, Callable[[Array, int], Array] | None]

# The launch parameter that gives the bytes of a block's "shared.dyn" memory.
DYNAMIC_SHARED = "use_dyn_shared_memory"


class Calls(Expressions):
    def __init__(self, callees: Callees) -> None:
        super().__init__()
        self._callees = callees
        # Inside a device kernel: what the host gave for each thread axis, and for `DYNAMIC_SHARED`.
        self.launched: dict[str, Term] = {}

    def call_kernel(self, name: str, args: Sequence[Any]) -> Term:
        callee, function = self._callees(name)
        if len(args) != len(callee.params):
            raise fault("bad-argument", f"`{name}` takes {len(callee.params)} arguments, found {len(args)}")
        passed = list(map(self._argument, callee.params, args))
        result = self.cell(callee.ret) if callee.ret else None
        self._call(function, passed, result)
        return result or number(0, "int32")

    def launch_in(self, statement: tir.Stmt) -> PrimOp | None:
        """The call, if this statement launches a device kernel, by its name or as `Module.kernel(...)`."""
        call = statement.value if isinstance(statement, tir.Evaluate) else None
        if not isinstance(call, PrimOp) or not call.args:
            return None
        # TVM 0.25 launches a kernel with `T.call_packed`.
        name = call.args[0].name if isinstance(call.args[0], GlobalVar) else None
        if name := call.args[0] if call.op == "call_packed" and isinstance(call.args[0], str) else name:
            with suppress(Error):
                callee, _ = self._callees(name)
                takes_buffers = any(isinstance(param, tir.Buffer) for param in callee.params)
                return call if is_device_kernel(callee) and not takes_buffers else None
        return call if call.op == "call_ffi_kernel" else None

    @contextmanager
    def device_kernel(self, launch: PrimOp) -> Iterator[tir.Body]:
        """Inside the kernel of a launch, whose body then takes the place of the call."""
        name, *args = launch.args
        name = name.name if isinstance(name, GlobalVar) else name
        tags = args.pop().get("launch_params", ()) if args and isinstance(args[-1], dict) else ()
        if not isinstance(name, str) or not isinstance(tags, tuple):
            raise fault("bad-argument", "T.call_ffi_kernel takes a kernel's name, and a list `launch_params`")
        callee, _ = self._callees(name)
        if launch.op == "call_packed":
            listed = (value for key, value in callee.attrs.items() if key.endswith(".kernel_launch_params"))
            tags = next((value for value in listed if isinstance(value, tuple | list)), ())
        tags = [str(tag).removeprefix("tirx.").removeprefix("tir.") for tag in tags]
        # The other launch parameters are flags, which take no argument.
        tags = [tag for tag in tags if not tag.startswith("use_") or tag == DYNAMIC_SHARED]
        count = len(callee.params)
        if len(args) != count + len(tags):
            wanted = f"{count} arguments and {len(tags)} launch parameters"
            raise fault("bad-argument", f"`{name}` takes {wanted}, found {len(args)} in all")
        bound: dict[Any, Any] = {}
        for param, arg in zip(callee.params, args, strict=False):
            if isinstance(param, tir.Buffer):
                raise fault("cannot-run", f"T.call_ffi_kernel cannot pass the buffer `{param.name}`")
            is_pointer = isinstance(param, tir.Pointer)
            bound[param] = self.pointer(arg) if is_pointer else self.kept(cast(self.term(arg), param.dtype))
        sizes = [self.kept(cast(self.term(arg), "int64")) for arg in args[count:]]
        host = self.bound, self.launched, self.on_host
        self.bound, self.launched, self.on_host = bound, dict(zip(tags, sizes, strict=True)), False
        try:
            yield callee.body
        finally:
            self.bound, self.launched, self.on_host = host

    def call_packed(self, name: Any, args: Sequence[Any]) -> Term:
        function = packed_function(name, {i: arg for i, arg in enumerate(args) if isinstance(arg, str)})
        self._call(function, [self._packed(arg) for arg in args if not isinstance(arg, str)], None)
        return number(0, "int32")

    def _call(self, function: Callable[..., Any], passed: list[Argument], result: Load | None) -> None:
        self.emit(
            Call(function, tuple(term for term, _ in passed), tuple(view for _, view in passed), result)
        )

    def _array(self, pointer: Pointer, dtype: str, shape: tuple[int, ...] | None, name: str) -> Argument:
        first = Load(pointer.memory, (pointer.element(ZERO, dtype, name),), dtype, self.span)
        return first, partial(_rest, shape)

    def _argument(self, param: Any, arg: Any) -> Argument:
        if not isinstance(param, tir.Buffer | tir.Pointer):
            return cast(self.term(arg), param.dtype), None
        pointer = self.pointer(arg)
        if isinstance(param, tir.Pointer):
            return self._array(pointer, pointer.memory.dtype, None, param.name)
        shape: tuple[int, ...] | None = tuple(dim.value for dim in param.shape if isinstance(dim, IntImm))
        if len(shape or ()) < len(param.shape):
            buffer = arg.args[0] if _is(arg, "buffer_data") else arg
            shape = self.lookup(buffer).shape if isinstance(buffer, tir.Buffer) else None
        return self._array(pointer, element_of(param.dtype), shape, param.name)

    def _packed(self, arg: Any) -> Argument:
        if not _is(arg, "tvm_stack_make_array"):
            return self.term(arg), None
        data, shape, strides, _, zero, offset = arg.args
        sizes: list[Any] = (
            [value_of(self.term(size)) for size in shape.args]
            if _is(shape, "tvm_stack_make_shape")
            else [None]
        )
        if any(size is None or size < 0 for size in sizes) or not isinstance(strides, IntImm):
            raise fault("cannot-run", "T.call_packed runs only on compact arrays of a known shape")
        dtype = self.term(zero).dtype
        return self._array(
            self.pointer(data).moved(self.term(offset), dtype), dtype, tuple(map(int, sizes)), "data"
        )


def _is(expr: Any, name: str) -> bool:
    return isinstance(expr, PrimOp) and expr.op == name


def _rest(shape: tuple[int, ...] | None, elements: Array, offset: int) -> Array:
    """The elements from an offset on, in a shape if there are enough. The callee checks what it gets."""
    rest = elements[offset:]
    return rest if shape is None or rest.size < math.prod(shape) else rest[: math.prod(shape)].reshape(shape)
