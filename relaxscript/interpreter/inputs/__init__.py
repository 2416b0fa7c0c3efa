"""Gathering a function's arguments from files and at random, and naming its results to save them."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from relaxscript.diagnostics import Error, Span, fault, suggest
from relaxscript.interpreter import values
from relaxscript.interpreter.free_memory import free_memory
from relaxscript.interpreter.inputs.array_files import PathLike, open_arrays, restore_dtype, save_arrays
from relaxscript.interpreter.inputs.domains import Path, Usage
from relaxscript.interpreter.kernels.registry import Array
from relaxscript.interpreter.vm import checks
from relaxscript.interpreter.vm.functions import find_function
from relaxscript.ir import (
    ANY,
    Dim,
    ExternFunc,
    Module,
    PrimType,
    ShapeType,
    SymVar,
    TensorType,
    TupleType,
    Type,
    Var,
    dtypes,
)
from relaxscript.ir.arith.dims import evaluate
from relaxscript.ir.constants import numpy_dtype
from relaxscript.ir.traversal import variables_in
from relaxscript.ops.domains import Domain

# For a dimension that nothing fixes.
DEFAULT_SIZE = 8
# The parameter by which TVM's nn frontend orders debugging calls. It is always null.
_EFFECT_TOKEN = "_io"
_DEFAULT_RANK = 2
# Bytes for which asking the system takes longer than trying.
_ALWAYS_FITS = 2**24


class _Leaf(NamedTuple):
    """A parameter, or an item of a tuple parameter, which is named like `params_0`."""

    name: str
    ty: Type
    param: Any
    position: int
    path: Path
    span: Span | None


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

    files: npz, safetensors or npy files. Keys that name no input are ignored, and later files win.
    named: for an input's name, a file with that one array. These win over `files`.
    given: values by name, such as what this returned for another module. These win over all.
    dims: sizes of symbolic dimensions, and values of scalar parameters.
    random: whether to make up the inputs that are still missing, from `seed`.
    """
    function = find_function(module, name)
    if isinstance(function, ExternFunc):
        raise fault("cannot-run", f"`{name}` is an extern function, which has no signature")
    types = function.ty.params or ()
    leaves = [
        _Leaf("_".join(map(str, (param.name, *path))), ty, param, position, path, param.span or function.span)
        for position, (param, whole) in enumerate(zip(function.params, types, strict=True))
        for path, ty in _leaf_types(whole)
    ]
    found = _read(leaves, files, named or {}, given or {})
    known = _dimensions(leaves, found, dims or {})
    for leaf in leaves:
        if leaf.param in known:
            found.setdefault(leaf, known[leaf.param])
    missing = [leaf for leaf in leaves if leaf not in found]
    if missing and not random:
        raise Error(d for leaf in missing for d in _missing(leaf).diagnostics)
    if missing:
        sampler = _Sampler(known, seed)
        sampler.require_room(missing, function.span)
        domains = Usage(module, sampler.size).of(function)
        for leaf in missing:
            domain = domains[leaf.position].get(leaf.path, Domain())
            # The first input is taken for the data, which the weights are scaled to suit.
            found[leaf] = sampler.sample(leaf, domain._replace(fan_in=1) if leaf is leaves[0] else domain)
    items = (found[leaf] for leaf in leaves)
    names = _distinct(param.name for param in function.params)
    return {key: _assembled(ty, items) for key, ty in zip(names, types, strict=True)}


def flatten(value: Any, name: str = "output", ty: Type | None = None) -> dict[str, Array]:
    """A value as arrays by name: `output`, or for a tuple `output_0`, `output_1_0` and so on.

    A shape or a scalar becomes an array, of the dtype that `ty` gives it. What has no such form, as a
    function, is left out.
    """
    if isinstance(ty, PrimType) and ty.dtype in dtypes.COMMON:
        return {name: np.asarray(value, numpy_dtype(ty.dtype))}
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


def _leaf_types(ty: Type, path: Path = ()) -> Iterator[tuple[Path, Type]]:
    if isinstance(ty, TupleType):
        for index, field in enumerate(ty.fields):
            yield from _leaf_types(field, (*path, index))
    else:
        yield path, ty


def _assembled(ty: Type, items: Iterator[Any]) -> Any:
    return (
        tuple([_assembled(field, items) for field in ty.fields]) if isinstance(ty, TupleType) else next(items)
    )


def _identifier(key: str) -> str:
    return re.sub(r"\W", "_", key)


def _readers(file: PathLike, opened: ExitStack) -> dict[str, Callable[[], Any]]:
    """A file's arrays by the name of the input that each is for."""
    arrays = open_arrays(file, opened)
    keys: dict[str, list[str]] = {}
    for key in arrays:
        keys.setdefault(_identifier(key), []).append(key)

    def read(name: str) -> Array:
        if name not in arrays and len(keys[name]) > 1:
            raise fault(
                "ambiguous-input", f"{' and '.join(keys[name])} in {file} both match the input `{name}`"
            )
        return arrays[name if name in arrays else keys[name][0]]()

    return {name: partial(read, name) for name in keys}


def _read(
    leaves: list[_Leaf], files: Iterable[PathLike], named: Mapping[str, PathLike], given: Mapping[str, Any]
) -> dict[_Leaf, Any]:
    with ExitStack() as opened:
        readers = {name: read for file in files for name, read in _readers(file, opened).items()}
        names = {leaf.name for leaf in leaves}
        for key, file in named.items():
            if _identifier(key) not in names:
                raise fault("unknown-input", f"there is no input `{key}`", help=suggest(key, names))
            arrays = list(open_arrays(file, opened).values())
            if len(arrays) != 1:
                raise fault("bad-argument", f"expected one array in {file} for `{key}`, found {len(arrays)}")
            readers[_identifier(key)] = arrays[0]
        found = {}
        for leaf in leaves:
            if leaf.param.name in given or leaf.name in given:
                found[leaf] = given[leaf.name] if leaf.name in given else _item(given[leaf.param.name], leaf)
            elif leaf.name in readers:
                found[leaf] = restore_dtype(readers[leaf.name](), getattr(leaf.ty, "dtype", None))
    return {leaf: values.accept(value, leaf.ty) for leaf, value in found.items()}


def _item(value: Any, leaf: _Leaf) -> Any:
    for index in leaf.path:
        if not isinstance(value, tuple | list) or index >= len(value):
            message = f"expected a tuple with an item {index} for the input `{leaf.param.name}`"
            raise fault("type-mismatch", message, leaf.span)
        value = value[index]
    return value


def _dimensions(leaves: list[_Leaf], found: dict[_Leaf, Any], dims: Mapping[str, int]) -> dict[Var, Any]:
    """The variables that `dims` and the inputs fix, once those inputs are checked."""
    variables = [
        var for leaf in leaves for var in (*leaf.ty.variables, leaf.param) if isinstance(var, SymVar)
    ]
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
    checks.match(expectations, list(map(values.outline, found.values())), known)
    return known


def _missing(leaf: _Leaf) -> Error:
    message = f"the input `{leaf.name}` of type {leaf.ty} was not given"
    return fault("missing-input", message, leaf.span, help="give it in a file, or ask for random inputs")


class _Sampler:
    def __init__(self, known: dict[Var, Any], seed: int) -> None:
        self.known, self.seed = known, seed

    def size(self, dim: Dim) -> int:
        if isinstance(dim, int):
            return dim
        try:
            return int(evaluate(dim, {var: self.known.get(var, DEFAULT_SIZE) for var in variables_in(dim)}))
        except Error:  # An extent within a kernel may depend on its data.
            return DEFAULT_SIZE

    def shape(self, ty: TensorType | ShapeType) -> tuple[int, ...]:
        stated = ty.shape if isinstance(ty, TensorType) else ty.values
        if isinstance(stated, Var) and isinstance(stated.ty, ShapeType):
            return self.known.get(stated) or self.shape(stated.ty)
        if isinstance(stated, tuple):
            return tuple(map(self.size, stated))
        return (DEFAULT_SIZE,) * (_DEFAULT_RANK if ty.ndim < 0 else ty.ndim)

    def require_room(self, leaves: list[_Leaf], span: Span | None) -> None:
        """Refuse inputs that cannot fit before any is made, since the system would swap rather than fail."""
        total = draft = 0
        for leaf in leaves:
            if not isinstance(leaf.ty, TensorType):
                continue
            shape, dtype = self.shape(leaf.ty), leaf.ty.dtype or "float32"
            try:
                size = values.byte_size(shape, dtype)
                values.require_room(size, f"the input `{leaf.name}`")
            except Error as error:
                raise error.at(leaf.span) from None
            total += size
            if (drawn := _drawn_as(dtype)) != dtype:
                draft = max(draft, math.prod(shape) * np.dtype(drawn).itemsize)
        if total + draft > _ALWAYS_FITS and total + draft > (free := free_memory()):
            message = f"the random inputs need {total + draft:,} bytes, and only {free:,} are available"
            raise fault("out-of-memory", message, span)

    def sample(self, leaf: _Leaf, domain: Domain) -> Any:
        ty = leaf.ty
        # Each input has a stream of its own, so giving one leaves the others as they were.
        generator = np.random.default_rng([self.seed % 2**64, leaf.position, len(leaf.path), *leaf.path])
        if isinstance(ty, ShapeType):
            return self.shape(ty)
        if isinstance(ty, PrimType) and ty.dtype != "handle":
            if dtypes.is_integer(ty.dtype) and domain.bound is None:
                return min(DEFAULT_SIZE, dtypes.integer_range(ty.dtype)[-1])
            return _random(generator, (), ty.dtype, domain).item()
        if ty is ANY and leaf.name == _EFFECT_TOKEN:
            return None
        if not isinstance(ty, TensorType):
            raise fault("missing-input", f"the input `{leaf.name}` of type {ty} cannot be made up", leaf.span)
        try:
            return _random(generator, self.shape(ty), ty.dtype or "float32", domain)
        except MemoryError:
            raise fault("out-of-memory", f"there is not enough memory for `{leaf.name}`", leaf.span) from None


def _drawn_as(dtype: str) -> str:
    """The dtype in which NumPy's generator makes values for this one."""
    if dtypes.is_float(dtype):
        return "float32"
    return dtype if dtype == "bool" or dtype in dtypes.COMMON else "int64"


def _random(generator: np.random.Generator, shape: tuple[int, ...], dtype: str, domain: Domain) -> Array:
    if dtype == "bool":
        return np.asarray(generator.integers(0, 2, shape, bool))
    if dtypes.is_integer(dtype):
        # Without a bound, small and never zero: safe as a divisor, a shift or a size.
        low, high = (1, 5) if domain.bound is None else (0, max(domain.bound, 1))
        high = min(high, dtypes.integer_range(dtype).stop)
        drawn = generator.integers(min(low, high - 1), high, shape, _drawn_as(dtype))
        return np.asarray(drawn).astype(numpy_dtype(dtype), copy=False)
    scale = 1 / math.sqrt(max(domain.fan_in, 1))
    if domain.interval:
        array = np.asarray(generator.random(shape, np.float32))
        array *= domain.interval[1] - domain.interval[0]
        array += domain.interval[0]
    else:
        array = np.asarray(generator.standard_normal(shape, np.float32))
    array *= scale
    return array.astype(numpy_dtype(dtype), copy=False)
