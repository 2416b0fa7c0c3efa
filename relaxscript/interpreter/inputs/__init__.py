"""Gathering a function's arguments from files and at random, and naming its results to save them."""

import math
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from relaxscript.diagnostics import Diagnostic, Error, fault, suggest
from relaxscript.interpreter import values
from relaxscript.interpreter.inputs import states
from relaxscript.interpreter.inputs.array_files import PathLike, save_arrays
from relaxscript.interpreter.inputs.domains import Usage
from relaxscript.interpreter.inputs.matching import read_inputs
from relaxscript.interpreter.inputs.sampling import (
    PLAIN,
    Sampler,
    Style,
    is_free,
    require_room,
    unstated_rank,
)
from relaxscript.interpreter.inputs.signature import (
    Leaf,
    assembled,
    leaves_of,
    runnable,
    scalar_variables,
)
from relaxscript.interpreter.kernels.registry import Array
from relaxscript.interpreter.runtime.states import State
from relaxscript.interpreter.vm import checks
from relaxscript.ir import Module, PrimType, ShapeType, SymVar, TensorType, TupleType, Type, Var, dtypes
from relaxscript.ir.constants import numpy_dtype
from relaxscript.messages import count, listed
from relaxscript.ops.domains import Domain


def gather(
    module: Module,
    name: str = "main",
    *,
    files: Iterable[PathLike] = (),
    named: Mapping[str, PathLike] | None = None,
    given: Mapping[str, Any] | None = None,
    dims: Mapping[str, int] | None = None,
    random: bool = False,
    seed: int = 0,
) -> dict[str, Any]:
    """A function's arguments by name, in order and checked against its signature.

    files: what `load_weights` reads. Later files win. Arrays that name no input fill a tuple that has an
        item for each, in stored order, or else are ignored.
    named: for an input's name, a file with that one array, or with a tuple's items. These win over `files`.
    given: values by name, such as what this returned for another module. These win over all.
    dims: sizes of symbolic dimensions, and values of scalar parameters.
    random: whether to make up the inputs that are still missing, from `seed`.
    """
    inputs = Inputs(module, name, files=files, named=named, given=given, dims=dims, random=random)
    return inputs.draw(seed=seed)


class Inputs:
    """What was given for a function, read and checked once. `draw` makes up the rest, as often as wanted.

    The arguments are those of `gather`.
    """

    def __init__(
        self,
        module: Module,
        name: str,
        *,
        files: Iterable[PathLike] = (),
        named: Mapping[str, PathLike] | None = None,
        given: Mapping[str, Any] | None = None,
        dims: Mapping[str, int] | None = None,
        random: bool = False,
    ) -> None:
        self._module, self._function = module, runnable(module, name)
        self.leaves = leaves_of(self._function)
        self._found, self._notes = read_inputs(module, self.leaves, files, named or {}, given or {})
        self._known = _dimensions(self.leaves, self._found, dims or {})
        self.states = states.state_parameters(module, self._function)
        if random and (builtin := states.makers(module).get(name)):
            self._known = states.maker_sizes(module[name], builtin) | self._known
        self.missing = [
            leaf for leaf in self.leaves if leaf not in self._found and leaf.param not in self._known
        ]
        if self.missing and not random:
            raise Error(d for leaf in self.missing for d in _missing(leaf).diagnostics)
        self._has_sources = bool(files or named or given)
        self._domains: dict[tuple[int, ...], dict[Leaf, Domain]] = {}
        # Draws share the arrays that they have in common, such as weights.
        self._drawn: dict[Any, Any] = {}

    def notes(self) -> list[Diagnostic]:
        """Notes on the inputs that are made up although others were given, since a key may be misspelt."""
        if not (self.missing and self._has_sources):
            return self._notes
        names = [leaf.name for leaf in self.missing]
        message = f"Made up {count(len(names), 'input')}: {listed(names)}"
        return [*self._notes, Diagnostic("made-up-inputs", message, self.missing[0].span, severity="note")]

    @cached_property
    def free_sizes(self) -> list[SymVar | int]:
        """The sizes that nothing fixes: variables, and axes (from -1 down) whose size no type states."""
        dimensions = {var for leaf in self.leaves for var in leaf.ty.variables}
        lengths = {leaf.param for leaf, domain in self._domains_at(()).items() if domain.is_count}
        variables = [
            var
            for var in scalar_variables(self.missing)
            if var not in self._known
            and dtypes.is_integer(var.dtype)
            and (var in dimensions or var in lengths)
        ]
        return [*variables, *range(-max((unstated_rank(leaf.ty) for leaf in self.missing), default=0), 0)]

    @cached_property
    def free_values(self) -> list[tuple[str, int]]:
        """The dtype and element count of each input that is drawn in the style that `draw` is given."""
        sampler, found = self.sampler(()), []
        for leaf, domain in self._domains_at(()).items():
            if isinstance(leaf.ty, TensorType | PrimType) and leaf.param not in self.free_sizes:
                dtype = leaf.ty.dtype or "float32"
                found += [(dtype, math.prod(sampler.shape(leaf.ty)))] * is_free(dtype, domain)
        return found

    def sampler(self, sizes: tuple[int, ...]) -> Sampler:
        return Sampler(self._known | dict(zip(self.free_sizes, sizes, strict=True) if sizes else ()))

    def _domains_at(self, sizes: tuple[int, ...]) -> dict[Leaf, Domain]:
        if self.missing and sizes not in self._domains:
            domains = Usage(self._module, self.sampler(sizes).size).of(self._function)
            found = {leaf: domains[leaf.position].get(leaf.path, Domain()) for leaf in self.missing}
            # Assume that the first input is the data, and that the others are weights.
            if (first := self.leaves[0]) in found:
                found[first] = found[first]._replace(fan_in=1)
            self._domains[sizes] = found
        return self._domains.get(sizes, {})

    def draw(self, sizes: tuple[int, ...] = (), seed: int = 0, style: Style = PLAIN) -> dict[str, Any]:
        """The arguments by name. `sizes` has one for each of `free_sizes`, or none for the default."""
        sampler = self.sampler(sizes)
        found = {leaf: sampler.known[leaf.param] for leaf in self.leaves if leaf.param in sampler.known}
        found |= self._found
        wanted = {
            leaf: sampler.request(leaf, domain, seed, style)
            for leaf, domain in self._domains_at(sizes).items()
            if leaf not in found and leaf.position not in self.states
        }
        new = [request for request in wanted.values() if request not in self._drawn]
        require_room(new, self._function.span)
        self._drawn |= {request: request.sample() for request in new}
        found |= {leaf: self._drawn[request] for leaf, request in wanted.items()}
        for leaf in self.missing:
            if leaf.position in self.states:
                others = [found.get(other) for other in self.leaves if other.position not in self.states]
                found[leaf] = states.made_up_step(others, seed, style)
        items = (found[leaf] for leaf in self.leaves)
        names = _distinct(param.name for param in self._function.params)
        return dict(zip(names, assembled(self._function, items), strict=True))


def flatten(value: Any, name: str = "output", ty: Type | None = None) -> dict[str, Array]:
    """A value as arrays by name: `output`, or for a tuple `output_0`, `output_1_0` and so on.

    A shape or a scalar becomes an array, of the dtype that `ty` gives it. What has no such form, as a
    function, is left out. A cache gives what it holds: `output_1_layer0` and so on.
    """
    if isinstance(ty, PrimType) and ty.dtype in dtypes.COMMON:
        return {name: np.asarray(value, numpy_dtype(ty.dtype))}
    if isinstance(value, State):
        return {f"{name}_{part}": array for part, array in value.contents().items()}
    fields = ty.fields if isinstance(ty, TupleType) else ()
    if isinstance(value, tuple) and (fields or not (value and all(type(item) is int for item in value))):
        parts = (flatten(item, f"{name}_{i}", fields[i] if fields else None) for i, item in enumerate(value))
        return {key: array for part in parts for key, array in part.items()}
    return {name: np.asarray(value)} if isinstance(value, np.ndarray | tuple | int | float) else {}


def save_outputs(file: PathLike, result: Any) -> None:
    """Write a function's result to an npz, safetensors or npy file, under the names of `flatten`."""
    save_arrays(file, flatten(result))


def _distinct(names: Iterable[str]) -> list[str]:
    found: dict[str, None] = {}
    for name in names:
        while name in found:
            name += "_"
        found[name] = None
    return list(found)


def _dimensions(leaves: list[Leaf], found: dict[Leaf, Any], dims: Mapping[str, int]) -> dict[Var, Any]:
    """The variables that `dims` and the inputs fix, once those inputs are checked."""
    variables = scalar_variables(leaves)
    names = {var.name for var in variables}
    for name in sorted(dims.keys() - names):
        hint = suggest(name, names) or f"the signature has {', '.join(sorted(names)) or 'none'}"
        raise fault("unknown-dimension", f"there is no dimension `{name}`", help=hint)
    known: dict[Var, Any] = {
        var: values.accept(dims[var.name], var.ty) for var in variables if var.name in dims
    }
    for leaf, value in found.items():
        if isinstance(leaf.ty, PrimType | ShapeType) and not leaf.path:
            known[leaf.param] = value
    expectations = [checks.Expectation(leaf.ty, f"the input `{leaf.name}`", leaf.span) for leaf in found]
    checks.match(expectations, list(map(values.abstract_value, found.values())), known)
    return known


def _missing(leaf: Leaf) -> Error:
    message = f"the input `{leaf.name}` of type {leaf.ty} was not given"
    return fault("missing-input", message, leaf.span, help="give it in a file, or ask for random inputs")
