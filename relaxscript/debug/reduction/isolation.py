"""Cuts two programs down to the steps between the values that match and the first value that differs.

Matching values become inputs, with the elements that they had in the run. If the results differ, the
verdict's cause names the wrong value and its counterpart in A. A run that fails has no cause, so the
counterpart is found by repair: with A's value substituted, the next steps of B must match again.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np

from relaxscript.debug.causes import Cause
from relaxscript.debug.matching import errors
from relaxscript.debug.reduction.dataflow import Dataflow, Input, Version
from relaxscript.debug.reduction.disagreement import Disagreement, Draft
from relaxscript.debug.reduction.shrinking import Cut, checked
from relaxscript.debug.sizes import dims_of
from relaxscript.debug.tolerance import Tolerance, compare
from relaxscript.diagnostics import Error
from relaxscript.ir import Function, Module, TensorType

# How many wrong values are tried, how many counterparts for each, and how far a repair is followed.
_SUSPECTS, _COUNTERPARTS, _STEPS = 32, 8, 12
# How many elements of two tensors are compared before all of them are.
_SAMPLE = 32
# Tensors whose samples are further apart than this, relatively, are not compared.
_NEAR = 0.2


class _Equals:
    """An index of A's values by their elements. Equal values are represented by the first of them."""

    def __init__(self, a: Dataflow, tolerance: Tolerance) -> None:
        self._tolerance = tolerance
        self._by_type: dict[Any, list[Version]] = defaultdict(list)
        self.first: dict[Version, Version] = {}
        for version in a.versions:
            if version.held is not None:
                alike = self._by_type[_kind(version.held)]
                twin = next((other for other in alike if _is_identical(other.held, version.held)), None)
                self.first[version] = twin or version
                alike += [] if twin else [version]

    def find(self, held: Any) -> Version | None:
        alike = self._by_type[_kind(held)] if held is not None else []
        if same := next((version for version in alike if _is_identical(version.held, held)), None):
            return same
        if not isinstance(held, np.ndarray):
            return None
        distances = {version: _distance(_sample(version.held), _sample(held)) for version in alike}
        near = sorted((version for version in alike if distances[version] < _NEAR), key=distances.__getitem__)
        agreeing = (v for v in near[:2] if not compare({"": held}, {"": v.held}, self._tolerance)[0].problem)
        return next(agreeing, None)


def _kind(held: Any) -> Any:
    return (held.shape, held.dtype) if isinstance(held, np.ndarray) else type(held)


def _sample(array: Any) -> Any:
    return array.flat[:: array.size // _SAMPLE | 1]


def _distance(a: Any, b: Any) -> float:
    with np.errstate(all="ignore"):
        return float(np.minimum(errors(a, b, 1e-30), 1).mean()) if a.size else 0


def _is_identical(a: Any, b: Any) -> bool:
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return a is b or (_sample(a).tobytes() == _sample(b).tobytes() and a.tobytes() == b.tobytes())
    if isinstance(a, tuple) and isinstance(b, tuple):
        return len(a) == len(b) and all(map(_is_identical, a, b))
    return a is b or (type(a) is type(b) and isinstance(a, int | float | str) and a == b)


class _Isolation:
    def __init__(self, pair: Disagreement, a: Module, b: Module) -> None:
        self._options = pair.options
        self.a = Dataflow(a, pair.function, list(pair.inputs.values()), pair.options)
        self.b = Dataflow(b, pair.function, pair.arguments_of_b(), pair.options)
        self._equals = _Equals(self.a, Tolerance(pair.options.get("rtol"), pair.options.get("atol")))
        self._matches = {v: found for v in self.b.versions if (found := self._equals.find(v.held))}
        self._matched = set(self._matches.values())
        self._sizes = self.b.sizes()

    def drafts(self, cause: Cause | None) -> Iterator[Draft]:
        """Candidate pairs of parts, the smallest first."""
        ours, theirs = self.a.results(), self.b.results()
        ends = [(a, b) for a, b in zip(ours, theirs, strict=False) if a and b and len(ours) == len(theirs)]
        wrong = [(a, b) for a, b in ends if self._matches.get(b) is not self._equals.first.get(a, a)]
        results = [b for _, b in wrong]
        # A wrong result may happen to equal some other value of A, which is no real match.
        self._matches = {version: found for version, found in self._matches.items() if version not in results}
        if cause and cause.confirmed:
            a, b = self.a.version_of(cause.expected), self.b.version_of(cause.found)
            if a and b and _kind(a.held) == _kind(b.held):
                yield from self._draft(a, b, self._matches.keys())
        unmatched, _ = self.b.cone(results, self._matches.__contains__)
        suspects = [v for v in unmatched if isinstance(v.var.ty, TensorType) and v not in results]
        found = ((suspect, self._counterparts(suspect)) for suspect in suspects[: 4 * _SUSPECTS])
        options = dict(islice(((suspect, options) for suspect, options in found if options), _SUSPECTS))
        for suspect in options:
            if counterpart := self._proven_counterpart(suspect, options):
                yield from self._draft(counterpart, suspect, self._matches.keys())
        for a, b in wrong:
            yield from self._draft(a, b, self._matches.keys())
            # The fault may depend on earlier steps, such as the reuse of memory, so also try keeping them
            # all.
            yield from self._draft(a, b, ())

    def _counterparts(self, suspect: Version) -> list[Version]:
        """A's values of this type that B lacks, and that come from the same matched values and no others."""
        wanted = {self._matches.get(leaf) for leaf in self.b.cone([suspect], self._matches.__contains__)[1]}
        first, ty = self._equals.first, suspect.var.ty
        shape = [self._sizes.get(dim, dim) for dim in dims_of(ty)]
        sources: dict[Version, set[Version]] = {}
        found: dict[Version, Version] = {}
        for version in self.a.versions:
            if first.get(version) in wanted - {None}:
                sources[version] = {first[version]}
            elif version.binding and all(operand in sources for operand in version.operands):
                sources[version] = {source for operand in version.operands for source in sources[operand]}
                held = version.held
                fits = (
                    held is not None
                    and held.dtype.name == getattr(ty, "dtype", None)
                    and held.ndim == len(shape)
                )
                fits = fits and all(
                    n == size for n, size in zip(shape, held.shape, strict=True) if type(n) is int
                )
                if fits and sources[version] == wanted and first[version] not in self._matched:
                    found.setdefault(first[version], version)
        return list(found.values())[:_COUNTERPARTS]

    def _proven_counterpart(
        self, suspect: Version, options: Mapping[Version, list[Version]]
    ) -> Version | None:
        """The one counterpart whose value repairs B. Other suspects are repaired too if need be, as one
        kernel may make several.
        """
        later = self._dependants(suspect)
        others = {v: found[0] for v, found in options.items() if len(found) == 1 and v not in later}
        for repairs in ({}, others) if others.keys() - {suspect} else ({},):
            proven = [a for a in options[suspect] if self._heals(suspect, {**repairs, suspect: a}, later)]
            if proven:
                return proven[0] if len(proven) == 1 else None
        return None

    def _dependants(self, start: Version) -> list[Version]:
        found = {start: None}
        for version in self.b.versions:
            if any(operand in found for operand in version.operands):
                found[version] = None
        return list(found)[1:]

    def _heals(self, suspect: Version, repairs: Mapping[Version, Version], later: Sequence[Version]) -> bool:
        known = {**self._matches, **repairs}
        ends = [v for v in later if v not in known and isinstance(v.var.ty, TensorType)][:_STEPS]
        leaves = self.b.cone(ends, known.__contains__)[1]
        inputs = [Input("x", [leaf], known.get(leaf, leaf).held) for leaf in leaves]
        try:
            module = checked(self.b.part(ends, inputs))
        except Error:
            return False
        run = Dataflow(module, self.b.function.name, [each.held for each in inputs], self._options)
        repaired = next((v for v, leaf in zip(run.versions, leaves, strict=False) if leaf is suspect), None)
        reached = {repaired}
        for version in run.versions:
            if not reached.isdisjoint(version.operands):
                reached.add(version)
                found = self._equals.find(version.held)
                if found and found not in self._matched and found is not self._equals.first[repairs[suspect]]:
                    return True
        return False

    def _draft(self, a: Version, b: Version, stops: Collection[Version]) -> Iterator[Draft]:
        first = self._equals.first
        while True:
            inner_b, theirs = self.b.cone([b], (set(stops) - {b}).__contains__)
            if any(leaf not in self._matches for leaf in theirs):
                return
            shared = {self._matches[leaf] for leaf in theirs}
            inner_a, ours = self.a.cone([a], ({v for v in first if first[v] in shared} - {a}).__contains__)
            # A value that only B takes as an input would no longer be tied to what A computes.
            unfit = shared - {first[leaf] for leaf in ours}
            # An input that only one side overwrites would be a new difference.
            unfit |= {first[leaf] for leaf in self.a.overwritten(ours, by=inner_a)}
            unfit |= {self._matches[leaf] for leaf in self.b.overwritten(theirs, by=inner_b)}
            if not (computed := {leaf for leaf in theirs if leaf.binding and self._matches[leaf] in unfit}):
                break
            stops = set(stops) - computed
        keys = dict.fromkeys([*(first[leaf] for leaf in ours), *(self._matches[leaf] for leaf in theirs)])
        inputs_a, inputs_b = [], []
        for key in keys:
            versions = [leaf for leaf in ours if first[leaf] is key]
            name = (versions or [key])[0].var.name
            inputs_a.append(Input(name, versions, key.held))
            inputs_b.append(Input(name, [leaf for leaf in theirs if self._matches[leaf] is key], key.held))
        try:
            yield Draft(self.a.part([a], inputs_a), self.b.part([b], inputs_b), [key.held for key in keys])
        except Error:
            return


def isolated(pair: Disagreement, a: Module, b: Module, cause: Cause | None = None) -> Iterator[Draft]:
    """Drafts cut from `a` and `b`, which must be equivalent to the pair's own modules."""
    if isinstance(a[pair.function], Function) and isinstance(b[pair.function], Function):
        yield from _Isolation(pair, a, b).drafts(cause)


def chosen(pair: Disagreement, drafts: Collection[Draft]) -> Draft:
    """The `apply` of a cut whose sites are already drafts."""
    return next(iter(drafts))


def _drafts(pair: Disagreement) -> Iterator[Draft]:
    cause = pair.mismatch.locate() if pair.fault.code == "results-differ" else None
    return isolated(pair, pair.a, pair.b, cause)


VALUES = Cut[Any]("bindings", _drafts, chosen, singly=True)
