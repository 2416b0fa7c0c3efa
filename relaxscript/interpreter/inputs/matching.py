"""Assigns the arrays of input files to parameters: by name, or for a tuple of weights, by order."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, suppress
from functools import partial
from itertools import groupby, pairwise
from typing import Any

from relaxscript.diagnostics import Diagnostic, Error, fault, suggest
from relaxscript.interpreter import values
from relaxscript.interpreter.inputs.array_files import PathLike, main_file, open_arrays, restore_dtype
from relaxscript.interpreter.inputs.cache_order import original_order
from relaxscript.interpreter.inputs.signature import Leaf, identifier
from relaxscript.interpreter.inputs.weight_formats import Readers, shards_cut_by_tvm
from relaxscript.interpreter.kernels.registry import Array
from relaxscript.interpreter.vm import checks
from relaxscript.ir import Module, StringImm
from relaxscript.ir.traversal import walk
from relaxscript.messages import listed

_SHOWN = 3
# The items of tuple parameters, by the parameter's name.
Tuples = dict[str, list[Leaf]]


def read_inputs(
    module: Module,
    leaves: list[Leaf],
    files: Iterable[PathLike],
    named: Mapping[str, PathLike],
    given: Mapping[str, Any],
) -> tuple[dict[Leaf, Any], list[Diagnostic]]:
    """The values that the sources of `gather` have for the leaves, and notes on tuples filled in order."""
    names, listed = {leaf.name for leaf in leaves}, _listed_weights(module)
    tuples = {name: list(items) for name, items in groupby(leaves, lambda leaf: leaf.param.name)}
    tuples = {name: items for name, items in tuples.items() if items[0].path}
    with ExitStack() as opened:
        sources = [_Source(file, open_arrays(file, opened), names, listed) for file in files]
        readers: Readers = {name: read for source in sources for name, read in source.by_name.items()}
        chosen: dict[str, _Source] = {}
        for key, file in named.items():
            if (name := identifier(key)) not in names and name not in tuples:
                hint = suggest(key, {*names, *tuples})
                raise fault("unknown-input", f"there is no input `{key}`", help=hint)
            arrays = open_arrays(file, opened)
            if name not in names:
                items = {leaf.name for leaf in tuples[name]}
                chosen[name] = _Source(file, arrays, items, listed)
                readers = {leaf: read for leaf, read in readers.items() if leaf not in items or leaf in named}
                readers = chosen[name].by_name | readers
            elif len(arrays) != 1:
                raise fault("bad-argument", f"expected one array in {file} for `{key}`, found {len(arrays)}")
            else:
                readers[name] = next(iter(arrays.values()))
        found = {}
        for leaf in leaves:
            if leaf.param.name in given or leaf.name in given:
                found[leaf] = given[leaf.name] if leaf.name in given else leaf.item_of(given[leaf.param.name])
            elif leaf.name in readers:
                found[leaf] = _read(leaf, readers[leaf.name])
        notes = []
        for name, source in _sources_of_tuples(tuples, found, sources, chosen).items():
            found = source.fill(tuples[name], is_chosen=name in chosen) | found
            notes.append(source.note(tuples[name]))
    return {leaf: values.accept(found[leaf], leaf.ty) for leaf in leaves if leaf in found}, notes


def _read(leaf: Leaf, read: Callable[[], Array]) -> Array:
    return restore_dtype(read(), getattr(leaf.ty, "dtype", None))


def _parting(first: str, second: str) -> tuple[str, str]:
    """The first number, or text between numbers, in which two names differ."""
    parts = zip(re.split("([0-9]+)", first), re.split("([0-9]+)", second), strict=False)
    return next(((a, b) for a, b in parts if a != b), ("", ""))


def _listed_weights(module: Module) -> list[str]:
    """MLC-LLM gives a module a function that returns JSON, with the names of the packed weights in order."""
    function = module.functions.get("_metadata")
    for node in walk(function) if function else ():
        if isinstance(node, StringImm):
            with suppress(ValueError, LookupError, TypeError, RecursionError):
                return [str(weight["name"]) for weight in json.loads(node.value)["params"]]
    return []


def _sources_of_tuples(
    tuples: Tuples, found: Mapping[Leaf, Any], sources: list["_Source"], chosen: dict[str, "_Source"]
) -> dict[str, "_Source"]:
    """The file that fills each tuple in order, of those tuples that names leave incomplete."""
    unfilled = {name: items for name, items in tuples.items() if any(leaf not in found for leaf in items)}
    assigned = {name: source for name, source in chosen.items() if name in unfilled and not source.by_name}
    unfilled = {name: items for name, items in unfilled.items() if name not in chosen}
    unused = []
    for source in reversed(sources):
        if name := source.choose(unfilled):
            assigned[name] = source
            del unfilled[name]
        elif len(source.spare) > 1 and not source.by_name:
            unused.append(source)
    # A file that matches no name must be meant for an empty tuple. Try to fill that, to report why it does
    # not fit.
    empty = [name for name, items in unfilled.items() if not any(leaf in found for leaf in items)]
    if unused and empty:
        assigned[max(empty, key=lambda name: len(tuples[name]))] = unused[0]
    return assigned


class _Source:
    """A file's arrays: those that are named for an input, and the spare ones."""

    def __init__(self, file: PathLike, arrays: Readers, wanted: set[str], listed: list[str]) -> None:
        self.file, self.arrays, self.listed = file, arrays, listed
        keys: dict[str, list[str]] = {}
        for key in arrays:
            keys.setdefault(identifier(key), []).append(key)
        self.by_name = {name: partial(self._named, name, keys[name]) for name in keys if name in wanted}
        self.spare = [key for key in arrays if identifier(key) not in wanted]
        # Tied weights stand here once, under their first name.
        first_names = {arrays[key]: key for key in reversed(self.spare)}
        self.distinct = [key for key in self.spare if first_names[arrays[key]] == key]
        self._orders: dict[str, list[str]] = {}

    def _named(self, name: str, keys: list[str]) -> Array:
        if name not in keys and len(keys) > 1:
            message = f"{' and '.join(keys)} in {self.file} both match the input `{name}`"
            raise fault("ambiguous-input", message)
        return self.arrays[name if name in keys else keys[0]]()

    def _keys_for(self, items: list[Leaf]) -> list[str]:
        if (name := items[0].param.name) not in self._orders:
            self._orders[name] = self._order(items)
        return self._orders[name]

    def _order(self, items: list[Leaf]) -> list[str]:
        if len(self.listed) == len(items) and any(key in self.arrays for key in self.listed):
            for key, leaf in zip(self.listed, items, strict=True):
                if key not in self.arrays:
                    message = f"{self.file} has no `{key}`, which `_metadata` lists for `{leaf.name}`"
                    raise fault("type-mismatch", message, leaf.span, help=suggest(key, self.spare))
            return self.listed
        if len(self.arrays) == len(self.spare) == len(items):
            shards = shards_cut_by_tvm(main_file(self.file))
            return original_order(shards, [leaf.ty for leaf in items]) or self.spare
        return self.distinct if len(self.distinct) == len(items) else self.spare

    def choose(self, tuples: Tuples) -> str | None:
        """The tuple that has an item for each spare array, and none that this file names."""
        names = [
            name
            for name, items in tuples.items()
            if not any(leaf.name in self.by_name for leaf in items)
            and len(self._keys_for(items)) == len(items)
        ]
        fitting = [name for name in names if not self._misfits(tuples[name])] if len(names) > 1 else names
        if len(fitting) > 1:
            message = f"the arrays of {self.file} fit both `{fitting[0]}` and `{fitting[1]}`"
            hint = f"say which, as in --input {fitting[0]}={self.file}"
            raise fault("ambiguous-input", message, tuples[fitting[0]][0].span, help=hint)
        return next(iter(fitting or names), None)

    def _arrays_for(self, items: list[Leaf]) -> dict[Leaf, Array]:
        pairs = zip(items, self._keys_for(items), strict=False)
        return {leaf: values.accept(_read(leaf, self.arrays[key]), leaf.ty) for leaf, key in pairs}

    def _misfits(self, items: list[Leaf]) -> list[Diagnostic]:
        expectations = [
            checks.Expectation(leaf.ty, f"`{leaf.name}`, which is `{key}` of {self.file}", leaf.span)
            for leaf, key in zip(items, self._keys_for(items), strict=False)
        ]
        try:
            checks.match(expectations, list(map(values.abstract_value, self._arrays_for(items).values())), {})
        except Error as error:
            return list(error.diagnostics)
        return []

    def fill(self, items: list[Leaf], is_chosen: bool) -> dict[Leaf, Array]:
        keys, name, span = self._keys_for(items), items[0].param.name, items[0].span
        hint = f"to choose each item, call the arrays {items[0].name} and so on, or pass a tuple from Python"
        if len(keys) != len(items):
            message = f"`{name}` has {len(items):,} items, but {self.file} has {len(keys):,} for it"
            raise Error([Diagnostic("type-mismatch", message, span, help=hint), *self._misfits(items)[:1]])
        if misfits := self._misfits(items):
            raise Error(misfits[:_SHOWN])
        if keys is not self.listed and (pair := self._misplaced_by_sorting()):
            message = (
                f"{self.file} is sorted by name, with `{pair[0]}` before `{pair[1]}`,"
                f" which is unlikely to be the order of `{name}`"
            )
            raise fault("ambiguous-input", message, span, help=hint)
        arrays = self._arrays_for(items)
        if keys is not self.listed and not is_chosen and (pair := self._swappable(keys, arrays.values())):
            message = (
                f"`{pair[0]}` and `{pair[1]}` have the same type, and safetensors sorted {self.file} by name,"
                f" so nothing says which comes first in `{name}`"
            )
            hint = f"if that order is right, say --input {name}={self.file}; {hint}"
            raise fault("ambiguous-input", message, span, help=hint)
        return arrays

    def _swappable(self, keys: list[str], arrays: Iterable[Array]) -> tuple[str, str] | None:
        """Two arrays of one type whose order is merely alphabetical, and so may be wrong.

        Numbered names are trusted.
        """
        if ".safetensors" not in main_file(self.file).name or not self._sorted_runs():
            return None
        latest: dict[Any, str] = {}
        for key, array in zip(keys, arrays, strict=True):
            other = latest.get((array.shape, array.dtype), key)
            if self.arrays[other] != self.arrays[key] and not all(map(str.isdecimal, _parting(other, key))):
                return other, key
            latest[array.shape, array.dtype] = key
        return None

    def _sorted_runs(self) -> list[list[str]]:
        """The names of each dtype, if they are sorted as the safetensors library leaves them."""
        runs = [list(run) for _, run in groupby(self.distinct, lambda key: self.arrays[key]().dtype)]
        return runs if all(run == sorted(run) for run in runs) else []

    def _misplaced_by_sorting(self) -> tuple[str, str] | None:
        """Two neighbours such as `layers.11.w` and `layers.2.w`, which types would not show swapped."""
        for first, second in (pair for run in self._sorted_runs() for pair in pairwise(run)):
            a, b = _parting(first, second)
            if a.isdecimal() and b.isdecimal() and len(a) > len(b):
                return first, second
        return None

    def note(self, items: list[Leaf]) -> Diagnostic:
        keys = self._keys_for(items)
        order = "stored order" if keys in (self.spare, self.distinct) else "the order that TVM was given"
        order = "the order of `_metadata`" if keys is self.listed else order
        shown = listed(keys, _SHOWN)
        message = f"Filled `{items[0].param.name}` from {self.file} in {order}: {shown}"
        return Diagnostic("filled-in-order", message, items[0].span, severity="note")
