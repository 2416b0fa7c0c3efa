"""Made-up values for the constants that a dump omits. `DumpIR` omits every one that is not a scalar."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np

from relaxscript.analysis.call_graph import module_bindings
from relaxscript.debug.bisection.stages import Stage
from relaxscript.diagnostics import Error, fault
from relaxscript.ir import (
    Call,
    Constant,
    GlobalVar,
    Module,
    OmittedConstant,
    TensorType,
    Tuple,
    TupleType,
    dtypes,
)
from relaxscript.ir.constants import const, numpy_dtype
from relaxscript.ir.relax import CONSTANTS_KEY
from relaxscript.ir.traversal import walk
from relaxscript.ops.calling import call_site
from relaxscript.parser.metadata import Metadata

SHOW_META = "dump with `mod.script(show_meta=True)`, or keep the weights as parameters"
# TVM's passes that rearrange calls and may renumber constants, but never compute a new one.
NEVER_FOLD = (
    *("CanonicalizeBindings", "CanonicalizeRelaxBindings", "DeadCodeElimination", "DecomposeOps"),
    *("EliminateCommonSubexpr", "FuseOps", "FuseOpsByPattern", "FuseTIR", "FuseTIRInner", "LegalizeOps"),
    *("RewriteDataflowReshape", "TopologicalSort"),
)


class MadeUpConstants:
    """The nth constant of a type has the same value in every stage.

    alike: whether all of a type have one value, so that it does not matter how a stage numbers them.
    """

    def __init__(self, stages: Sequence[Stage], seed: int, alike: bool = False) -> None:
        self._stages, self._seed, self._alike = stages, seed, alike
        self._values: dict[tuple[int, TensorType], Constant] = {}
        self._modules: dict[Stage, Module] = {}

    @cached_property
    def alike(self) -> "MadeUpConstants":
        return MadeUpConstants(self._stages, self._seed, alike=True)

    def filled_in(self, stage: Stage) -> Module:
        """The stage's module, with a value for each constant. Raises `Error` if a type is unknown."""
        if not stage.dump.omits_constants:
            return stage.module
        if stage not in self._modules:
            counters: dict[TensorType, Iterator[int]] = defaultdict(count)
            values = [self._value(0 if self._alike else next(counters[ty]), ty) for ty in self._types(stage)]
            try:
                module = stage.dump.parse(metadata=Metadata({CONSTANTS_KEY: values}))
            except Error:
                raise self._unknown(stage) from None
            self._modules[stage] = stage.completed(module)
        return self._modules[stage]

    def _types(self, stage: Stage) -> list[TensorType]:
        """An op does not say what its operand is, but the kernel that it is in another stage does."""
        total = 1 + max((n.index for n in walk(stage.module) if isinstance(n, OmittedConstant)), default=-1)
        types: dict[int, TensorType] = {}
        position = self._stages.index(stage)
        for other in (*self._stages[position:], *reversed(self._stages[:position])):
            with suppress(Error):
                types = dict(_stated_types(other.module)) | types
            if all(index in types for index in range(total)):
                return [types[index] for index in range(total)]
        raise self._unknown(stage)

    @staticmethod
    def _unknown(stage: Stage) -> Error:
        message = "its constants were omitted, and no kernel tells their types"
        return fault("omitted-constant", message, stage.dump.span, help=SHOW_META)

    def _value(self, index: int, ty: Any) -> Constant:
        if (index, ty) not in self._values:
            generator = np.random.default_rng([self._seed % 2**64, index, *ty.dims])
            if not dtypes.is_float(ty.dtype):
                values: Any = generator.integers(0, 2, ty.dims)
            elif sum(dim > 1 for dim in ty.dims) < 2:
                # Keep a vector positive, since it may be a variance or a divisor.
                values = 0.5 + generator.random(ty.dims, np.float32)
            else:
                # This keeps a layer's output about as large as its input.
                fan_in = math.prod(ty.dims[1:]) if len(ty.dims) > 2 else max(ty.dims)
                values = generator.standard_normal(ty.dims, np.float32) / math.sqrt(fan_in or 1)
            self._values[index, ty] = const(np.asarray(values).astype(numpy_dtype(ty.dtype)))
        return self._values[index, ty]


def _stated_types(module: Module) -> Iterator[tuple[int, TensorType]]:
    for binding in module_bindings(module):
        uses: list[tuple[Any, Any]] = [(binding.value, binding.var.ty)]
        if isinstance(binding.value, Tuple) and isinstance(binding.var.ty, TupleType):
            uses += zip(binding.value.fields, binding.var.ty.fields, strict=False)
        if (site := call_site(binding.value)) and isinstance(site.callee, GlobalVar):
            uses += [(site.argument(i), ty) for i, ty in enumerate(site.callee.ty.params or ())]
        for value, ty in uses:
            if isinstance(value, OmittedConstant) and isinstance(ty, TensorType) and _is_static(ty):
                yield value.index, ty


def _is_static(ty: TensorType) -> bool:
    return bool(ty.dtype) and isinstance(ty.dims, tuple) and not ty.variables


def keeps_constants(before: Module, after: Module) -> bool:
    """Whether both make the same calls in the same order, with the same constants in the same places.

    A pass that folds, merges or reorders constants changes that, and made-up values then mean nothing.
    """

    def outline(module: Module) -> Iterator[Any]:
        yield dict(_stated_types(module))
        for binding in module_bindings(module):
            site = call_site(binding.value)
            numbers = [node.index for node in walk(binding.value) if isinstance(node, OmittedConstant)]
            if site and isinstance(site.callee, GlobalVar):
                yield site.callee.name, numbers
            elif numbers or (isinstance(binding.value, Call) and _computes(binding)):
                yield getattr(binding.value, "op", None), numbers

    return list(outline(before)) == list(outline(after))


def _computes(binding: Any) -> bool:
    """Whether a binding computes a tensor. The calls that memory planning adds and removes do not."""
    operands = (arg.ty for arg in binding.value.args if arg is not None)
    return isinstance(binding.var.ty, TensorType) and any(isinstance(ty, TensorType) for ty in operands)
