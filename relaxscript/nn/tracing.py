"""The export that is under way: where each op that a model's methods call is bound."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from relaxscript.builder.block_builder import BlockBuilder
from relaxscript.compare import structural_equal
from relaxscript.compare.hashing import structural_hash
from relaxscript.diagnostics import fault
from relaxscript.ir import GlobalVar, Var
from relaxscript.ir.tir import PrimFunc
from relaxscript.printer.names import legal_name

ACTIVE: ContextVar["Trace | None"] = ContextVar("trace", default=None)


class Trace:
    def __init__(self, methods: Iterable[str]) -> None:
        self.builder = BlockBuilder()
        # What holds each parameter, and each effect's state, in the function that is being built.
        self.variables: dict[Any, Var] = {}
        # That function's symbolic sizes. One name is one size, in its inputs and in the parameters.
        self.sizes: dict[str, Var] = {}
        self._methods = set(methods)
        self._counts: Counter[str] = Counter()
        self._kernels: dict[int, list[tuple[PrimFunc, GlobalVar]]] = {}

    @contextmanager
    def active(self) -> Iterator[None]:
        token = ACTIVE.set(self)
        try:
            yield
        finally:
            ACTIVE.reset(token)

    def name(self, hint: str) -> str:
        """`add`, then `add1`, counted through the whole module as TVM does."""
        name = legal_name(hint)
        self._counts[name] += 1
        return f"{name}{self._counts[name] - 1 or ''}"

    def emit(self, value: Any, name: str = "lv") -> Var:
        return self.builder.emit(value, self.name(name))

    def variable(self, holder: Any) -> Var:
        if holder not in self.variables:
            hint = "keep it in an attribute of a Module, and lists of modules in an nn.ModuleList"
            raise fault("undefined-variable", f"{holder!r} is not part of the exported model", help=hint)
        return self.variables[holder]

    def kernel(self, kernel: PrimFunc, hint: str) -> GlobalVar:
        """The kernel as a function of the module. Equal kernels are kept once."""
        similar = self._kernels.setdefault(structural_hash(kernel), [])
        for known, added in similar:
            if structural_equal(known, kernel):
                return added
        name = legal_name(hint)
        similar.append(
            (kernel, self.builder.add_func(kernel, f"{name}_tir" if name in self._methods else name))
        )
        return similar[-1][1]


def current() -> Trace:
    trace = ACTIVE.get()
    if trace is None:
        raise fault("misplaced", "an nn op may only be called by a method that Module.export is tracing")
    return trace
