"""Traces a model's methods into the functions of a module."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from relaxscript import ir
from relaxscript.diagnostics import fault, suggest
from relaxscript.ir import ANY, GetItem, ShapeType, SymVar, TupleType, Type, Var, subtyping
from relaxscript.ir.arith import dims
from relaxscript.ir.text import describe
from relaxscript.nn import spec
from relaxscript.nn.effects import Effect
from relaxscript.nn.parameter import Parameter
from relaxscript.nn.tensor import Tensor
from relaxscript.nn.tracing import Trace
from relaxscript.printer.names import legal_name

_MODES = ("plain", "packed", "none")


def export(
    model: Any,
    specs: Mapping[str, Mapping[str, Any]],
    params: Sequence[tuple[str, Parameter]],
    effects: Sequence[tuple[str, Effect]],
) -> ir.Module:
    if not isinstance(specs, Mapping) or not all(isinstance(item, Mapping) for item in specs.values()):
        raise fault("bad-argument", 'expected a spec such as {"forward": {"x": nn.spec.Tensor(...)}}')
    trace = Trace(specs)
    builder = trace.builder
    with trace.active():
        if effects:
            with builder.function("_initialize_effect"):
                with builder.dataflow():
                    states = trace.emit(tuple(trace.emit(effect.initial(), name) for name, effect in effects))
                    result = builder.emit_output(states, trace.name("gv"))
                builder.emit_func_output(result)
        for name, arguments in specs.items():
            method = getattr(model, name, None)
            if not callable(method):
                message = f"{type(model).__name__} has no method `{name}`"
                raise fault("undefined-function", message, help=suggest(name, dir(model)))
            _Method(trace, name).build(method, dict(arguments), params, effects)
    return builder.get()


class _Method:
    def __init__(self, trace: Trace, name: str) -> None:
        self.trace, self.name = trace, name
        trace.variables.clear()
        trace.sizes.clear()

    def build(
        self,
        method: Callable[..., Any],
        specs: dict[str, Any],
        params: Sequence[tuple[str, Parameter]],
        effects: Sequence[tuple[str, Effect]],
    ) -> None:
        trace, builder = self.trace, self.trace.builder
        param_mode, effect_mode = self._modes(specs.pop("$", {}))
        weights = [(param, Var(legal_name(name), self._shared(param.ty))) for name, param in params]
        states = [(effect, Var(legal_name(name), ANY)) for name, effect in effects]
        inputs = [Var(name, self._type(name, specs[name])) for name in self._arguments(method, specs)]
        state_inputs = _passed(states, effect_mode, "packed_effects")
        weight_inputs = _passed(weights, param_mode, "packed_params")
        attrs = {"num_input": len(inputs) + len(state_inputs)}
        with builder.function(self.name, [*inputs, *state_inputs, *weight_inputs], attrs):
            with builder.dataflow():
                self._receive(states, effect_mode, state_inputs)
                self._receive(weights, param_mode, weight_inputs)
                arguments = {var.name: self._value(var, specs[var.name]) for var in inputs}
                with dims.assuming(dict.fromkeys(trace.sizes.values(), dims.SIZE)):
                    result = self._result(method(**arguments))
                if states and effect_mode != "none":
                    result = result, tuple(trace.variables[effect] for effect, _ in states)
                output = builder.emit_output(result, trace.name("gv"))
            builder.emit_func_output(output)

    def _modes(self, options: Mapping[str, str]) -> list[str]:
        chosen = (
            {"param_mode": "plain", "effect_mode": "plain", **options} if isinstance(options, Mapping) else {}
        )
        if len(chosen) != 2 or not all(mode in _MODES for mode in chosen.values()):
            message = f'expected param_mode and effect_mode, each one of {_MODES}, under "$", found {options}'
            raise fault("bad-argument", message)
        return list(chosen.values())

    def _arguments(self, method: Callable[..., Any], specs: Mapping[str, Any]) -> list[str]:
        """The names in the spec, in the sequence of the method's own parameters."""
        signature = inspect.signature(method)
        try:
            signature.bind(**specs)
        except TypeError as error:
            message = (
                f"the spec of `{self.name}` has {list(specs)}, but it takes {list(signature.parameters)}"
            )
            raise fault("bad-argument", message, help=str(error)) from None
        return list(dict.fromkeys([*(name for name in signature.parameters if name in specs), *specs]))

    def _shared(self, ty: Type) -> Type:
        sizes = self.trace.sizes
        return subtyping.substitute(ty, {var: sizes.setdefault(var.name, var) for var in ty.variables})

    def _type(self, name: str, item: Any) -> Type:
        if isinstance(item, spec.Tensor):
            return self._shared(item.placeholder.ty)
        if isinstance(item, list | tuple):
            return TupleType(self._type(f"{name}_{index}", part) for index, part in enumerate(item))
        if isinstance(item, spec.Object):
            return ANY
        if isinstance(item, spec.Int) or item is spec.Int or item is int:
            return self._shared(ShapeType([SymVar(name)]))
        message = (
            f"expected nn.spec.Tensor or nn.spec.Int for `{name}` of `{self.name}`, found {describe(item)}"
        )
        raise fault("bad-argument", message)

    def _value(self, var: Var, item: Any) -> Any:
        """What the method gets for an input."""
        if isinstance(item, spec.Tensor):
            return Tensor(var, item.order)
        if isinstance(item, list | tuple):
            return (list if isinstance(item, list) else tuple)(
                self._value(self.trace.emit(GetItem(var, index), f"{var.name}_{index}"), part)
                for index, part in enumerate(item)
            )
        return var if isinstance(item, spec.Object) else var.ty.variables[0]

    def _receive(self, held: Sequence[tuple[Any, Var]], mode: str, inputs: Sequence[Var]) -> None:
        for index, (holder, var) in enumerate(held if mode != "none" else ()):
            packed = mode == "packed"
            self.trace.variables[holder] = (
                self.trace.emit(GetItem(inputs[0], index), var.name) if packed else var
            )

    def _result(self, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return tuple(map(self._result, value))
        if isinstance(value, Var) and value.ty is ANY:
            return value
        if not isinstance(value, Tensor):
            message = f"expected `{self.name}` to return a tensor or a tuple of them, found {describe(value)}"
            raise fault("type-mismatch", message)
        return value.expr


def _passed(held: Sequence[tuple[Any, Var]], mode: str, name: str) -> list[Var]:
    """The parameters of a function through which it gets these variables."""
    variables = [var for _, var in held]
    if mode == "packed":
        return [Var(name, TupleType(var.ty for var in variables))]
    return variables if mode == "plain" else []
