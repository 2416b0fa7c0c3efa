"""Calls of kernels, of the host's functions and of closures."""

from collections.abc import Sequence
from typing import Annotated, Any

from relaxscript.diagnostics import fault
from relaxscript.ir import (
    ANY,
    VOID,
    Expr,
    ExternFunc,
    FuncType,
    GlobalVar,
    Node,
    StringImm,
    TensorType,
    Tuple,
    TupleType,
    Type,
)
from relaxscript.ir.subtyping import Fit, fit
from relaxscript.ir.text import describe
from relaxscript.ops.kernel_calls import Passed, check_call
from relaxscript.ops.kinds import (
    Arguments,
    Ints,
    Kind,
    Str,
    Types,
    Unexpected,
    Value,
    instance,
    sequence,
    to_expr,
    to_str,
)
from relaxscript.ops.record import define, op
from relaxscript.ops.traits import Convention, Folding, Sharing


def _to_function(value: Any) -> Expr:
    return ExternFunc(to_str(value)) if isinstance(value, str | StringImm) else to_expr(value)


def _callable(function: Expr) -> Expr:
    instance(FuncType)(function.ty)
    return function


def _to_outputs(value: Any) -> tuple[Type, ...]:
    return sequence(instance(Type))(value.fields if isinstance(value, TupleType) else value)


def _to_setting(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return tuple(map(_to_setting, value))
    return value if value is None else instance(int | float | str | Node)(value)


def _to_settings(value: Any) -> tuple[tuple[str, Any], ...] | None:
    if not isinstance(value, dict):
        raise Unexpected
    named = {to_str(name): _to_setting(item) for name, item in value.items()}
    return tuple((name, named[name]) for name in sorted(named)) or None


Kernel = Annotated[GlobalVar, Kind("a T.prim_func of the module", instance(GlobalVar), True)]
Callee = Annotated[
    Expr, Kind("a function or its name", _to_function, True, _callable, lambda f: getattr(f, "symbol", f))
]
Outputs = Annotated[
    tuple[Type, ...],
    Kind("a type or a list of types", _to_outputs, written=lambda t: t[0] if len(t) == 1 else list(t)),
]
Setting = Annotated[Any, Kind("a number, a string or a list", _to_setting)]
Settings = Annotated[tuple[tuple[str, Any], ...], Kind("a dict", _to_settings, written=dict)]


def _result(types: Sequence[Type] | None, otherwise: Type = ANY) -> Type:
    return otherwise if not types else types[0] if len(types) == 1 else TupleType(types)


def _allocated(out_ty: Sequence[Type]) -> Type:
    """The result of a call whose caller allocates the outputs."""
    for ty in out_ty:
        if not isinstance(ty, TensorType) or ty.dims is None:
            message = f"expected tensor types with their dimensions for `out_ty`, found {ty}"
            raise fault("bad-type", message, blame=["out_ty"])
    return _result(out_ty, VOID)


def _argument_types(args: Expr) -> tuple[Type, ...]:
    if not isinstance(args.ty, TupleType):
        raise fault("type-mismatch", f"expected a tuple for `args`, found {describe(args)}", blame=["args"])
    return args.ty.fields


def _kernel_call(
    gvar: GlobalVar,
    args: Expr,
    out_ty: Sequence[Type],
    inplace_indices: Sequence[int] | None = None,
) -> Type:
    """A kernel is given `args`, then the outputs that are not written in place."""
    inputs, result = _argument_types(args), _allocated(out_ty)
    if inplace_indices is not None:
        _check_in_place(inputs, inplace_indices, out_ty)
    passed = [Passed(ty, f"argument {number}", "args") for number, ty in enumerate(inputs, 1)]
    for position, ty in enumerate(out_ty):
        if inplace_indices is None or inplace_indices[position] == -1:
            passed.append(Passed(ty, f"output {position + 1}" if len(out_ty) > 1 else "the output", "out_ty"))
    check_call(gvar, passed)
    return result


def _check_in_place(inputs: Sequence[Type], indices: Sequence[int], outputs: Sequence[Type]) -> None:
    reused = [index for index in indices if index != -1]
    problem = None
    if len(indices) != len(outputs):
        problem = f"an index for each of the {len(outputs)} outputs"
    elif not reused:
        problem = "at least one index other than -1"
    elif not all(0 <= index < len(inputs) for index in reused):
        problem = f"-1 or the positions of the {len(inputs)} arguments"
    elif len(set(reused)) < len(reused):
        problem = "distinct indices"
    if problem:
        raise fault("bad-argument", f"expected {problem}, found {list(indices)}", blame=["inplace_indices"])
    for index, output in zip(indices, outputs, strict=True):
        if index != -1 and fit(output, inputs[index]) is not Fit.ALWAYS:
            message = f"expected argument {index} to have its output's type {output}, found {inputs[index]}"
            raise fault("type-mismatch", message, blame=["args", "inplace_indices"])


def _state_types(stored: dict[str, Any]) -> None:
    """TVM prints no `ty_args` when there are none, but reads only a call that states them."""
    stored["ty_args"] = stored["ty_args"] or ()


@op("call_tir", places=False, calls=Convention("kernel", outputs=True))
def call_tir(gvar: Kernel, args: Arguments, out_ty: Outputs) -> Type:
    """Runs a kernel on the arguments and on new output tensors, which are the result."""
    return _kernel_call(gvar, args, out_ty)


@op("call_tir_with_grad", places=False, calls=Convention("kernel", outputs=True), folding=Folding.NEVER)
def call_tir_with_grad(
    gvar: Kernel,
    args: Arguments,
    out_ty: Outputs,
    te_grad_name: Str,
    te_grad_kwargs: Settings | None = None,
) -> Type:
    """`call_tir`, with the name of the function that differentiates the kernel."""
    return _kernel_call(gvar, args, out_ty)


@op(
    "call_tir_inplace",
    places=False,
    calls=Convention("kernel", outputs=True, in_place=True),
    sharing=Sharing.ALIAS,
    folding=Folding.NEVER,
)
def call_tir_inplace(gvar: Kernel, args: Arguments, inplace_indices: Ints, out_ty: Outputs) -> Type:
    """`call_tir` where each output overwrites the argument at its index, or is new if that is -1."""
    return _kernel_call(gvar, args, out_ty, inplace_indices)


@op("vm.call_tir_dyn", pure=False, places=False, calls=Convention("kernel"))
def call_tir_dyn(func: Callee, args: Arguments) -> Type:
    """Runs a kernel, with the dimensions of the last argument, a shape, as its trailing scalars."""
    return VOID


@op("call_dps_packed", places=False, calls=Convention("host", outputs=True), folding=Folding.NEVER)
def call_dps_packed(func: Callee, args: Arguments, out_ty: Outputs) -> Type:
    """Calls a host function on the arguments and on new output tensors, which are the result."""
    return _allocated(out_ty)


def _drop_default_key(stored: dict[str, Any]) -> None:
    default = [("attrs_type_key", key) for key in ("ir.DictAttrs", "DictAttrs")]
    stored["attrs"] = tuple(item for item in stored["attrs"] if item not in default)


@op("call_packed", pure=False, places=False, complete=_drop_default_key, calls=Convention("host"))
def call_packed(func: Callee, *args: Value, ty_args: Types = (), **attrs: Setting) -> Type:
    """Calls a host function that may have effects; `ty_args` is the type of what it returns."""
    return _result(ty_args)


@op("call_pure_packed", places=False, complete=_state_types, calls=Convention("host"), folding=Folding.NEVER)
def call_pure_packed(func: Callee, *args: Value, ty_args: Types | None = None) -> Type:
    """Calls a host function that has no effects; `ty_args` is the type of what it returns."""
    return _result(ty_args)


@op("call_inplace_packed", places=False, calls=Convention("host", in_place=True), folding=Folding.NEVER)
def call_inplace_packed(func: Callee, *args: Value, inplace_indices: Ints, ty_args: Types) -> Type:
    """Calls a host function whose only effect is to overwrite, and return, the arguments at the indices."""
    result = _result(ty_args)
    outputs = result.fields if isinstance(result, TupleType) and len(inplace_indices) > 1 else (result,)
    _check_in_place([arg.ty for arg in args], inplace_indices, outputs)
    return result


def _read_dumped_form(stored: dict[str, Any]) -> None:
    """TVM prints `R.call_py_func(name, (x, y), ty_args=...)`, and reads `(name, x, y, out_ty=...)`."""
    if stored["ty_args"] is not None:
        stored["out_ty"], stored["ty_args"] = stored["ty_args"], None
        fields = stored["args"].fields
        if len(fields) == 1 and isinstance(fields[0], Tuple):
            stored["args"] = fields[0]


@op("call_py_func", places=False, complete=_read_dumped_form, calls=Convention("host"), folding=Folding.NEVER)
def call_py_func(
    py_func_name: Callee, *args: Value, out_ty: Outputs | None = None, ty_args: Outputs | None = None
) -> Type:
    """Calls a Python function that returns tensors of the types `out_ty`."""
    outputs = ty_args if out_ty is None else out_ty
    if outputs is None:
        raise fault("bad-argument", "expected `out_ty`, the type of the result")
    return _allocated(outputs)


@op("call_builtin_with_ctx", pure=False, places=False, complete=_state_types, calls=Convention("host"))
def call_builtin_with_ctx(func: Callee, args: Arguments, *, ty_args: Types | None = None) -> Type:
    """Calls a function of the virtual machine; `ty_args` is the type of what it returns."""
    if ty_args and len(ty_args) > 1:
        raise fault("bad-argument", f"expected one type, found {len(ty_args)}", blame=["ty_args"])
    return _result(ty_args, VOID)


@op("make_closure", places=False, sharing=Sharing.ALIAS, folding=Folding.NEVER)
def make_closure(func: Value, args: Arguments) -> Type:
    """A function with its last parameters fixed to `args`."""
    return ANY


def _invoke(closure: Value, args: Arguments, ty_args: Types | None = None) -> Type:
    return _result(ty_args)


for _name, _pure, _summary in (
    ("invoke_closure", False, "Calls a closure that may have effects."),
    ("invoke_pure_closure", True, "Calls a closure that has no effects."),
):
    define(
        _name,
        _invoke,
        _summary,
        pure=_pure,
        places=False,
        complete=_state_types,
        calls=Convention("closure"),
        folding=Folding.NEVER,
    )
