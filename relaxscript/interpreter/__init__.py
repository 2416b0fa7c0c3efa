"""Runs modules on NumPy.

`code` flattens a function, `planning` works a stretch of it out for given shapes, and `machine` runs plans.
"""

from collections.abc import Callable, Sequence, Set
from copy import copy
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from relaxscript.analysis.effects import Writer
from relaxscript.diagnostics import Error, fault, suggest
from relaxscript.interpreter import undefined, values
from relaxscript.interpreter.mappings import StoredFile
from relaxscript.interpreter.vm.checks import Expectation, match
from relaxscript.interpreter.vm.functions import Extern, Externs, LoopNest, find_function
from relaxscript.interpreter.vm.machine import Callback, Closure, Machine, OnEntry, located
from relaxscript.interpreter.vm.snapshots import Snapshots
from relaxscript.ir import ANY, Function, Module, TensorType, Type, dtypes

if TYPE_CHECKING:
    from relaxscript.analysis.effects import Effects
    from relaxscript.interpreter.inputs.states import StateInputs

__all__ = ["Interpreter", "run"]

# Elements that NumPy buffers when it broadcasts. Its default overflows the first cache, and makes it copy
# rows that are long enough to be used where they are. The setting ends with `np.errstate`.
_BUFFER = 2048


class Interpreter:
    """A module's functions as Python callables: `Interpreter(module)["main"](x, w)`.

    Each plans once for the shapes that it is given, so keep it for repeated calls. Threads may share it.
    TVM's builtins are there too, by their names: `machine["vm.builtin.kv_state_add_sequence"](cache, 0)`.

    externs: the Python functions that R.call_packed and its kin call, by name.
    callback: is called after each binding with the `Binding`, its value and the seconds that it took.
    protect_inputs: whether a program that passes its inputs straight to kernels that write them gets copies.
    explicit_barriers: whether only barriers order the threads of a kernel, as after TVM's `ThreadSync`.
    """

    def __init__(
        self,
        module: Module,
        externs: Externs | None = None,
        callback: Callback | None = None,
        *,
        protect_inputs: bool = True,
        explicit_barriers: bool = False,
    ) -> None:
        if not isinstance(module, Module):
            raise TypeError(f"expected a Module, found a {type(module).__name__}")
        self.module = module
        self._protect_inputs = protect_inputs
        self._machine = Machine(module, {} if externs is None else externs, callback, explicit_barriers)

    def __getitem__(self, name: str) -> Any:
        """A callable. That of a Relax function or a kernel also has `bind`."""
        if not isinstance(name, str):
            raise TypeError(f'expected the name of a function, such as "main", found a {type(name).__name__}')
        if name.startswith("vm.builtin.") and name not in self.module:
            return _builtin(name, self._machine.externs)
        find_function(self.module, name)
        function = self._machine.function(name)
        if isinstance(function, Closure):
            return _Entry(self._machine, function, self._protected(function.code.function))
        return _Entry(self._machine, function, set()) if isinstance(function, LoopNest) else function

    @property
    def effects(self) -> "Effects":
        """What the module's functions write and alias, given this interpreter's builtins and externs."""
        return self._machine.effects

    def watched(self, callback: Callback, on_entry: OnEntry) -> "Interpreter":
        """A copy with one more callback. `on_entry` gets each Relax function that starts, and its inputs."""
        other = copy(self)
        other._machine = self._machine.watched(callback, on_entry)
        return other

    def _protected(self, function: Function) -> set[int]:
        """The inputs to copy: those that a kernel may write to, unless an in-place op asks for the change."""
        writes = self._machine.effects.summary(function).writes if self._protect_inputs else {}
        return {
            i for i, writer in writes.items() if Writer.KERNEL in writer and Writer.IN_PLACE not in writer
        }


def run(module: Module, name: str, /, *args: Any, **keywords: Any) -> Any:
    """Call one function of a module: arrays in, and an array or nested tuples out."""
    return Interpreter(module)[name](*args, **keywords)


def _builtin(name: str, externs: Externs) -> Callable[..., Any]:
    """One of the virtual machine's functions, as the host calls it."""
    from relaxscript.interpreter.runtime.builtins import BUILTINS, CALLING_BY_NAME

    if name not in externs and name not in BUILTINS and name not in CALLING_BY_NAME:
        raise fault("unknown-function", f"there is no builtin `{name}`", help=suggest(name, BUILTINS))
    function = Extern(name, externs)

    def call(*args: Any) -> Any:
        undefined.running.set(None)
        try:
            with np.errstate(all="ignore"):
                result = function(*args)
            if undefined.records:
                undefined.require_defined((result, *args), f"an output of `{name}`", None)
            return result
        except MemoryError as error:
            raise located(error, None) from None
        finally:
            undefined.forget(args)

    return call


class _Entry:
    """A function as the host calls it: with arguments by position or name, and results that are its own."""

    def __init__(self, machine: Machine, target: Closure | LoopNest, protected: Set[int]) -> None:
        self.machine, self.target, self.protected = machine, target, protected
        self.function = target.code.function if isinstance(target, Closure) else target.function
        self.names = [param.name for param in self.function.params]
        self.types: Sequence[Type] = self.function.ty.params or ()
        self.takes_arrays = all(ty is ANY or isinstance(ty, TensorType) for ty in self.types)
        self.untyped = [position for position, ty in enumerate(self.types) if ty is ANY]
        # The positions of the inputs that calls give. The others are bound, and have their values in `held`,
        # or None if they are built into the code.
        self.positions = list(range(len(self.names)))
        self.held: list[Any] = []
        self.abstracts: dict[int, Any] = {}
        self.files: Set[StoredFile] = set()

    def bind(self, /, **inputs: Any) -> "_Entry":
        """Fix some inputs, and give a function of the rest. What depends only on them is computed now.

        Each call sees the arrays as they are now, whatever you or an earlier call do to them.
        """
        from relaxscript.interpreter.vm.precomputing import precompute

        self._require_open(inputs.keys(), self.names)
        places = [position for position in self.positions if self.function.params[position].name in inputs]
        given = {i: values.accept(inputs[self.function.params[i].name], self._all_types[i]) for i in places}
        bound = copy(self)
        bound.held = self.held.copy() or [None] * len(self.function.params)
        bound.abstracts = self.abstracts | {i: values.abstract_value(value) for i, value in given.items()}
        snapshots = Snapshots(self.machine.snapshots, tuple(given.values()))
        try:
            for file in self.files:
                file.require_unchanged()
            bound._check_bound()
            built_in = {i: value for i, value in given.items() if self._can_build_in(i, value)}
            for position in given.keys() - built_in.keys():
                bound.held[position] = snapshots.take(given[position])
            if isinstance(self.target, Closure):
                bound.protected = {*self.protected, *(given.keys() - built_in.keys())}
                with np.errstate(all="ignore"):
                    np.setbufsize(_BUFFER)
                    bound.target = precompute(self.target, built_in, snapshots)
        except (Error, MemoryError) as error:
            raise located(error, self.function.span) from error.__cause__
        bound.files = self.files | snapshots.files
        bound.positions = [position for position in self.positions if position not in given]
        bound.names = [self.function.params[position].name for position in bound.positions]
        bound.types = [self._all_types[position] for position in bound.positions]
        bound.takes_arrays = all(ty is ANY or isinstance(ty, TensorType) for ty in bound.types)
        return bound

    @property
    def _all_types(self) -> Sequence[Type]:
        return self.function.ty.params or ()

    def _check_bound(self) -> None:
        function, expectations = self.function, []
        for position in self.abstracts:
            param, ty = function.params[position], self._all_types[position]
            span = param.span or function.span
            if isinstance(self.target, LoopNest) and position in self.target.written:
                message = f"`{function.name}` writes to `{param.name}`, so it cannot be bound"
                raise fault("bad-argument", message, span, help="pass it to each call")
            if isinstance(ty, TensorType) and ty.dtype and dtypes.info(ty.dtype).lanes != 1:
                # A kernel takes vectors as a further axis, which it checks when it is called.
                ty = TensorType()
            expectations.append(Expectation(ty, f"the input `{param.name}`", span))
        match(expectations, list(self.abstracts.values()), {})

    def _can_build_in(self, position: int, value: Any) -> bool:
        """Not if the function writes to it, or if it may be an array that stands for a cache."""
        if isinstance(self.target, LoopNest) or (position in self.untyped and type(value) is np.ndarray):
            return False
        return self.function.params[position] not in self.machine.declared_overwritten

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        if keywords or len(args) != len(self.names):
            args = self._in_order(args, keywords)
        inputs = args
        if not (self.takes_arrays and values.are_plain_arrays(args)):
            inputs = tuple(map(values.accept, args, self.types))
        if self.held:
            for file in self.files:
                file.require_unchanged()
            every = self.held.copy()
            for position, value in zip(self.positions, inputs, strict=True):
                every[position] = value
            inputs = tuple(every)
        try:
            if self.protected:
                inputs = values.copied_at(self.protected, inputs)
            with np.errstate(all="ignore"):
                np.setbufsize(_BUFFER)
                if self.untyped and any(type(inputs[i]) is np.ndarray for i in self.untyped):
                    inputs = self._states.prepared(inputs)
                if isinstance(self.target, LoopNest):
                    undefined.running.set(None)
                    result, fresh = self.target(*inputs), True
                else:
                    result, fresh = self.machine.run(self.target, inputs)
                if undefined.records:
                    self._require_defined(result, inputs)
                return values.release(result, set() if fresh else values.owners(inputs))
        except (Error, MemoryError) as error:
            raise located(error, self.function.span) from error.__cause__
        finally:
            if undefined.records:
                undefined.forget(inputs)

    @cached_property
    def _states(self) -> "StateInputs":
        from relaxscript.interpreter.inputs.states import StateInputs

        machine = self.machine.unwatched
        return StateInputs(machine.module, self.function, machine.function)

    def _require_defined(self, result: Any, inputs: tuple[Any, ...]) -> None:
        """The caller sees the result, and the inputs that the function has changed."""
        function = self.function
        span = function.body.span if isinstance(function, Function) else None
        undefined.require_defined(result, f"the result of `{function.name}`", span)
        for position, value in enumerate(inputs):
            if value is not None and position not in self.protected:
                undefined.require_defined(value, f"`{function.params[position].name}`", None)
        undefined.forget(result)

    def _require_open(self, keys: Set[str], rest: list[str]) -> None:
        """`rest` has the inputs that have no value yet."""
        name, span = self.function.name, self.function.span
        for key in sorted(keys - set(rest)):
            if key in self.names:
                raise fault("bad-argument", f"`{name}` got the input `{key}` twice", span)
            if any(param.name == key for param in self.function.params):
                raise fault("bad-argument", f"the input `{key}` of `{name}` is already bound", span)
            raise fault(
                "unknown-input", f"`{name}` has no input `{key}`", span, help=suggest(key, self.names)
            )

    def _in_order(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Any, ...]:
        name, span = self.function.name, self.function.span
        if len(args) > len(self.names):
            raise fault(
                "bad-argument",
                f"`{name}` takes {len(self.names)} input{'s' * (len(self.names) != 1)}, found {len(args)}",
                span,
            )
        rest = self.names[len(args) :]
        self._require_open(keywords.keys(), rest)
        params = [self.function.params[position] for position in self.positions]
        missing = [
            fault(
                "missing-input",
                f"`{name}` is missing the input `{param.name}` of type {ty}",
                param.span or span,
            )
            for param, ty in zip(params[len(args) :], self.types[len(args) :], strict=True)
            if param.name not in keywords
        ]
        if missing:
            raise Error(error.diagnostics[0] for error in missing)
        return (*args, *(keywords[key] for key in rest))
