"""What each input of a function is used as, which says what random values suit it.

Roles flow backwards, from the ops and kernels that need something of an operand to the parameters.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from relaxscript.ir import (
    Apply,
    Body,
    Call,
    Dim,
    Expr,
    Function,
    GetItem,
    GlobalVar,
    If,
    MatchCast,
    Module,
    PrimOp,
    TensorType,
    Tuple,
    Var,
    dtypes,
    tir,
)
from relaxscript.ir.traversal import walk

# The indices that lead to a value within nested tuples.
Path = tuple[int, ...]


class Role(NamedTuple):
    # Where its elements must lie: above zero for a variance, say.
    interval: tuple[float, float] | None = None
    # As an index, the size of the axis that it picks from.
    bound: int | None = None
    # As a weight, how many products are summed for each element of the result.
    fan_in: int = 1

    def merged(self, other: "Role") -> "Role":
        bounds = [bound for bound in (self.bound, other.bound) if bound is not None]
        interval = self.interval or other.interval
        if self.interval and other.interval:
            low, high = max(self.interval[0], other.interval[0]), min(self.interval[1], other.interval[1])
            interval = (low, high) if low < high else interval
        return Role(interval, min(bounds, default=None), max(self.fan_in, other.fan_in))


Roles = dict[Path, Role]
_POSITIVE = Role((0.5, 1.5))
_DOMAINS = {
    **dict.fromkeys(("sqrt", "rsqrt", "log", "log2", "log10", "log1p", "power", "pow"), _POSITIVE),
    **dict.fromkeys(("asin", "acos", "atanh"), Role((-0.9, 0.9))),
    "acosh": Role((1.1, 3.0)),
}
_DIVISIONS = ("divide", "floor_divide", "mod", "floor_mod")
# Their elements are those of their first operand.
_REARRANGING = {
    *("reshape", "permute_dims", "astype", "broadcast_to", "expand_dims", "squeeze", "flatten", "flip"),
    *("strided_slice", "split", "concat", "stack", "repeat", "tile", "layout_transform", "to_vdevice"),
    *("builtin.stop_lift_params", "hint_on_device", "wrap_param", "take"),
}
_KEEPING_SIGNS = {"add", "multiply", "divide", "sum", "mean", "max", "min", "maximum", "minimum", "sqrt"}
_INDEXING = {
    *("take", "gather_elements", "gather_nd", "scatter_elements", "scatter_nd", "index_tensor", "index_put")
}
_CALL_DEPTH = 50


class Usage:
    """`size` gives a dimension's value."""

    def __init__(self, module: Module, size: Callable[[Dim], int]) -> None:
        self.module, self.size = module, size
        self._found: dict[Any, list[Roles]] = {}
        self._depth = 0

    def of(self, function: Function | tir.PrimFunc, result: Roles | None = None) -> list[Roles]:
        """The roles of each parameter, given those of the result (for a kernel, by parameter)."""
        key = function, tuple(sorted((result or {}).items(), key=lambda item: item[0]))
        if key not in self._found and self._depth < _CALL_DEPTH:
            self._found[key] = []  # A recursive call adds nothing.
            self._depth += 1
            needs: dict[Any, Roles] = {}
            if isinstance(function, Function):
                self._body(function.body, result or {}, needs)
            else:
                self._kernel(function, result or {}, needs)
            self._depth -= 1
            self._found[key] = [needs.get(param, {}) for param in function.params]
        return self._found.get(key, [])

    def _body(self, body: Body, result: Roles, needs: dict[Any, Roles]) -> None:
        _need(needs, body.result, result)
        for binding in reversed(list(body.bindings)):
            self._value(binding.value, needs.get(binding.var, {}), needs)

    def _value(self, value: Expr, roles: Roles, needs: dict[Any, Roles]) -> None:
        if isinstance(value, MatchCast):
            self._value(value.value, roles, needs)
        elif isinstance(value, GetItem):
            _need(needs, value.source, {(value.index, *path): role for path, role in roles.items()})
        elif isinstance(value, If):
            self._body(value.then, roles, needs)
            self._body(value.otherwise, roles, needs)
        elif isinstance(value, Function):
            self._body(value.body, {}, needs)
        elif isinstance(value, Apply):
            self._call(value.callee, value.args, roles, needs)
        elif isinstance(value, Call) and value.op.name.startswith("call_tir"):
            args = getattr(value.args[1], "fields", ())
            outputs: Roles = {(len(args) + sum(path[:1]),): role for path, role in roles.items()}
            self._call(value.args[0], args, outputs, needs)
        elif isinstance(value, Call):
            for operand, role in self._operands(value, _merged(roles.values())):
                for tensor in operand.fields if isinstance(operand, Tuple) else (operand,):
                    _need(needs, tensor, {(): role})
        else:
            _need(needs, value, roles)

    def _call(self, callee: Any, args: Iterable[Expr], roles: Roles, needs: dict[Any, Roles]) -> None:
        function = self.module.functions.get(callee.name) if isinstance(callee, GlobalVar) else None
        if isinstance(function, Function | tir.PrimFunc):
            for arg, wanted in zip(args, self.of(function, roles), strict=False):
                _need(needs, arg, wanted)

    def _shape(self, operand: Expr | None) -> list[int]:
        ty = operand and operand.ty
        return list(map(self.size, ty.dims or ())) if isinstance(ty, TensorType) else []

    def _operands(self, call: Call, result: Role) -> Iterator[tuple[Expr | None, Role]]:
        name, args, attrs = call.op.name, call.args, call.attributes
        if name in _REARRANGING:
            yield args[0], result
        elif name in _KEEPING_SIGNS and result.interval and args[1:2] != args[:1]:
            yield from ((arg, Role(result.interval)) for arg in args)
        if name in _DOMAINS and not (name == "power" and _is_whole_power(args[1])):
            yield args[0], _DOMAINS[name]
        elif name in _DIVISIONS:
            yield args[1], _POSITIVE
        elif name == "nn.batch_norm":
            yield args[4], _POSITIVE
        elif name in ("quantize", "dequantize"):
            yield args[1], _POSITIVE
        elif name == "matmul":
            depth = self._shape(args[0])[-1:] or self._shape(args[1])[-2:][:1] or [1]
            yield from ((arg, Role(fan_in=depth[0])) for arg in args)
        elif name.startswith("nn.conv") and (shape := self._shape(args[1])):
            outputs = shape[attrs["kernel_layout"].find("O") % len(shape)]
            yield args[1], Role(fan_in=math.prod(shape) // max(outputs, 1))
        elif name in _INDEXING and (shape := self._shape(args[0])):
            axis = attrs.get("axis")
            yield args[1], Role(bound=min(shape) if axis is None else shape[axis])
        elif name == "nn.nll_loss" and (shape := self._shape(args[0])):
            yield args[1], Role(bound=shape[:2][-1])
            yield args[2], _POSITIVE
        elif name == "one_hot":
            yield args[0], Role(bound=attrs["depth"])

    def _kernel(self, kernel: tir.PrimFunc, outputs: Roles, needs: dict[Any, Roles]) -> None:
        for index, param in enumerate(kernel.params):
            needs[param] = {(): outputs.get((index,), Role())}
        nodes = list(walk(kernel.body))
        extents = {
            n.var: self.size(n.extent) for n in nodes if isinstance(n, tir.Axis) and n.kind == "reduce"
        }
        for store in reversed([node for node in nodes if isinstance(node, tir.Store)]):
            role = needs.get(store.buffer, {}).get((), Role())
            for load, wanted in self._loads(store.value, role, extents):
                _need(needs, load.buffer, {(): wanted})

    def _loads(self, expr: Any, role: Role, extents: dict[Any, int]) -> Iterator[tuple[tir.Load, Role]]:
        if isinstance(expr, tir.Load):
            yield expr, role
            for index, extent in zip(expr.indices, expr.buffer.shape, strict=False):
                for inner in walk(index):
                    if isinstance(inner, tir.Load):
                        yield inner, Role(bound=self.size(extent))
        elif isinstance(expr, PrimOp):
            roles = [role if expr.op in ("Cast", "if_then_else", "Select") else Role()] * len(expr.args)
            buffers = {getattr(arg, "buffer", arg) for arg in expr.args}
            if expr.op in ("+", "*", "/") and len(buffers) > 1:
                roles = [Role(role.interval)] * 2
            if expr.op in _DOMAINS and not (expr.op == "pow" and _is_whole_power(expr.args[1])):
                roles[0] = _DOMAINS[expr.op]
            elif expr.op in ("/", "//", "%"):
                roles[1] = _POSITIVE
            elif expr.op == "*" and len(buffers) > 1 and dtypes.is_float(expr.dtype):
                summed = {node for node in walk(expr) if node in extents}
                roles = [roles[0]._replace(fan_in=math.prod(extents[axis] for axis in summed))] * 2
            for arg, wanted in zip(expr.args, roles, strict=True):
                yield from self._loads(arg, wanted, extents)


def _is_whole_power(exponent: Any) -> bool:
    value = exponent.numpy() if hasattr(exponent, "numpy") else getattr(exponent, "value", 0.5)
    return getattr(value, "size", 1) == 1 and getattr(value, "item", lambda: value)() in (1, 2, 3, 4)


def _merged(roles: Iterable[Role]) -> Role:
    result = Role()
    for role in roles:
        result = result.merged(role)
    return result


def _need(needs: dict[Any, Roles], value: Any, roles: Roles) -> None:
    for path, role in roles.items():
        if isinstance(value, Tuple) and path:
            _need(needs, value.fields[path[0]], {path[1:]: role})
        elif isinstance(value, Var | tir.Buffer):
            found = needs.setdefault(value, {})
            found[path] = found.get(path, Role()).merged(role)
