"""Run-time values for host functions, kernels and R.make_closure. Relax functions are in `machine`."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from relaxscript.analysis.effects import Effects
from relaxscript.diagnostics import Error, fault, suggest
from relaxscript.interpreter import events, undefined
from relaxscript.ir import ExternFunc, Function, Module
from relaxscript.ir.text import quote

if TYPE_CHECKING:
    from relaxscript.interpreter.tir import Kernel
    from relaxscript.ir.tir import PrimFunc

Externs = Mapping[str, Callable[..., Any]]


def find_function(module: Module, name: str) -> "Function | PrimFunc | ExternFunc":
    try:
        return module[name]
    except KeyError as error:
        raise fault("unknown-function", error.args[0]) from None


class Extern:
    """A function of the host. It is looked up when called, so a branch that is not taken needs none."""

    def __init__(self, name: str, externs: Externs) -> None:
        self.name, self.externs = name, externs

    def __call__(self, *args: Any) -> Any:
        function = self.externs.get(self.name) or self._builtin()
        if undefined.records and self._reads_elements():
            undefined.pass_to_host(args, quote(self.name))
        try:
            return function(*args)
        except (Error, MemoryError, RecursionError):
            raise
        except Exception as error:
            message = f"the extern function {quote(self.name)} raised {type(error).__name__}: {error}"
            raise fault("extern-failed", message) from error

    def _reads_elements(self) -> bool:
        from relaxscript.interpreter.runtime.builtins import READ_NO_ELEMENTS

        return self.name in self.externs or self.name not in READ_NO_ELEMENTS

    def _builtin(self) -> Callable[..., Any]:
        from relaxscript.interpreter.runtime.builtins import BUILTINS, CALLING_BY_NAME

        if self.name in CALLING_BY_NAME:
            return partial(CALLING_BY_NAME[self.name], partial(Extern, externs=self.externs))
        if self.name not in BUILTINS:
            name = quote(self.name)
            hint = suggest(self.name, self.externs) or f"pass externs={{{name}: function}} to rx.Interpreter"
            raise fault("missing-extern", f"the extern function {name} was not given", help=hint)
        return BUILTINS[self.name]


class LoopNest:
    """A T.prim_func, which is compiled when first called."""

    def __init__(self, function: "PrimFunc", effects: Effects, explicit_barriers: bool) -> None:
        self.function, self.effects, self.explicit_barriers = function, effects, explicit_barriers

    @cached_property
    def compiled(self) -> "Kernel":
        from relaxscript.interpreter.tir import Kernel

        return Kernel(self.function, self.effects.module, self.explicit_barriers)

    @cached_property
    def written(self) -> list[int]:
        """The positions of the parameters that it may write to."""
        return sorted(self.effects.summary(self.function).writes)

    def __call__(self, *args: Any) -> Any:
        return self.call(args, 0)

    def call(self, args: Sequence[Any], outputs: int) -> Any:
        """The last `outputs` arguments are new memory, which is undefined."""
        if intercept := events.interceptor.get():
            return intercept(self, args, outputs)
        return self.compiled.call(args, outputs)


class Partial:
    """What R.make_closure gives: a function, and the values of its last parameters."""

    def __init__(self, function: Callable[..., Any], trailing: tuple[Any, ...]) -> None:
        self.function, self.trailing = function, trailing

    def __call__(self, *args: Any) -> Any:
        return self.function(*args, *self.trailing)
