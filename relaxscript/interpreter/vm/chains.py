"""Chains: runs of steps in which some rows of each result need only the same rows of the one before.

Each thread takes its rows through the whole chain. So the threads meet once and not after every op, the small
ops between the products are shared too, and the values stay in one core's cache.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from operator import itemgetter
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from relaxscript.interpreter import parallel
from relaxscript.interpreter.kernels import cuts, find, products
from relaxscript.interpreter.kernels.registry import Array
from relaxscript.interpreter.vm.code import Instruction
from relaxscript.interpreter.vm.liveness import Memory, Step, live_steps
from relaxscript.interpreter.vm.specialise import Specialised, specialise_call
from relaxscript.ir import Call, TensorType
from relaxscript.ops import op_of

if TYPE_CHECKING:
    from relaxscript.interpreter.vm.planning import Planner

# The first axis of this length is cut, or else the longest.
_LONG_AXIS = 8
# Rows for asking whether a step needs the same rows of its operand.
_SOME_ROWS = slice(1, 3)


class _Link(NamedTuple):
    """A step of a chain. Where the op gives a tuple, the step's value is its first item."""

    step: Step
    call: Call
    operands: list[Any]
    result: Any
    axis: int
    cut: cuts.Cut


def with_chains(planner: Planner, outlives: Callable[[int], bool]) -> list[Step]:
    """The planner's steps, with each chain that is worth sharing as one step."""
    return _Chainer(planner, outlives).steps()


class _Chainer:
    def __init__(self, planner: Planner, outlives: Callable[[int], bool]) -> None:
        self.planner, self.outlives = planner, outlives
        self.given = [step for step, _, _ in live_steps(planner.steps, outlives)]
        self.last_read = {source: at for at, step in enumerate(self.given) for source in step.sources}

    def steps(self) -> list[Step]:
        steps: list[Step] = []
        position = 0
        while position < len(self.given):
            step = self.given[position]
            starts = (
                step.origin and self.planner.is_large_call(step) and _has_own_cut(step.origin.detail.call)
            )
            found, position = self._chain_at(position) if starts else ([step], position + 1)
            steps += found
        return steps

    def _chain_at(self, start: int) -> tuple[list[Step], int]:
        """The steps that replace those from `start` on, and the position after those."""
        links: dict[int, _Link] = {}
        # Views can neither fail nor have an effect, so they move to either side of the chain.
        before: list[Step] = []
        after: dict[int, Step] = {}
        end = start
        while end < len(self.given):
            step = self.given[end]
            follows = any(source in after for source in step.sources)
            if step.optional and (follows or any(source in links for source in step.sources)):
                after[step.target] = step
            elif step.optional:
                before.append(step)
            elif not follows and (link := self._link(end, links)):
                links[link.step.target] = link
                end += link.step is not step
            else:
                break
            end += 1
        if len(links) < 2 or sum(link.cut.cost for link in links.values()) < parallel.WORTH_SHARING:
            return self.given[start : max(end, start + 1)], max(end, start + 1)
        viewed = {source for step in after.values() for source in step.sources}
        outputs = [r for r in links if r in viewed or self.last_read.get(r, 0) >= end or self.outlives(r)]
        chain = _Chain(list(links.values()), outputs, self.planner.host.specialised)
        whole = self.planner.spare(cast(Instruction, self.given[start].origin))
        self.planner.from_elements.add(whole)
        items = [Step(itemgetter(at), (whole,), output, Memory.SAME) for at, output in enumerate(outputs)]
        return [*before, Step(chain, chain.inputs, whole, Memory.NEW), *items, *after.values()], end

    def _link(self, position: int, links: dict[int, _Link]) -> _Link | None:
        step, abstracts = self.given[position], self.planner.abstracts
        call = step.origin and step.origin.detail.call
        inside = [links.get(source) for source in step.sources]
        if call is None or not (any(inside) or _has_own_cut(call)):
            return None
        result = abstracts[step.target]
        if type(result) is tuple and result and self.last_read.get(step.target) == position + 1:
            item, result = self.given[position + 1], result[0]
            if not item.optional or abstracts[item.target] is not result or self.outlives(step.target):
                return None
            step = Step(partial(_first, step.function), step.sources, item.target, Memory.NEW, outs=step.outs)
        if not isinstance(result, TensorType):
            return None
        shape: Any = result.dims
        lengths = {link.result.dims[link.axis] for link in links.values()} or range(4, max(shape) + 1)
        axes = [axis for axis, size in enumerate(shape) if size in lengths]
        operands = [abstracts[source] for source in step.sources]
        for axis in sorted(axes, key=lambda axis: -min(shape[axis], _LONG_AXIS)):
            cut = _cut(call, operands, shape, axis, _SOME_ROWS)
            if cut and all(
                link is None or need == (link.axis, _SOME_ROWS)
                for link, need in zip(inside, cut.needs, strict=True)
            ):
                return _Link(step, call, operands, result, axis, cut)
        return None


class _Chain:
    """A function from a chain's inputs to the tuple of its values that later steps read."""

    def __init__(self, links: list[_Link], outputs: list[int], specialised: dict[Any, Specialised]) -> None:
        self.links = {link.step.target: link for link in links}
        self.outputs, self.specialised = outputs, specialised
        read = [source for link in links for source in link.step.sources]
        # The outputs that the chain itself does not read.
        self.ends = set(outputs).difference(read)
        self.inputs = tuple(dict.fromkeys(source for source in read if source not in self.links))
        self.liveness = [rest for _, *rest in live_steps([link.step for link in links], outputs.__contains__)]
        self.length = links[0].result.dims[links[0].axis]
        self.cost = sum(link.cut.cost for link in links)
        self.parts = cache(self._parts)

    def __call__(self, *inputs: Any) -> tuple[Array, ...]:
        results: dict[int, Array] = {}
        # The order in memory decides how sums round, so parts that differ in it get an array each.
        by_order: dict[Any, Array] = {}
        placed: list[tuple[int, Any, Array]] = []

        def place(output: int, rows: slice, like: Array) -> Array:
            """Where some rows of an output go. The first part to get here allocates it."""
            link = self.links[output]
            empty, index = np.empty_like(like, shape=link.result.dims), _index(link.axis, rows)
            whole = by_order.setdefault((output, empty.strides), empty)
            placed.append((output, index, whole))
            if not rows.start:
                results[output] = whole
            return whole[index]

        def run(part: tuple[slice, list[Any]]) -> None:
            rows, actions = part
            is_whole = rows.stop - rows.start == self.length
            values = dict(zip(self.inputs, inputs, strict=True))
            for function, sources, target, out, dead in actions:
                operands = [values[source][index] if index else values[source] for source, index in sources]
                if out and target in self.ends and not is_whole:
                    function(*operands, out=place(target, rows, values[out]))
                else:
                    values[target] = function(*operands, out=values[out]) if out else function(*operands)
                for register in dead:
                    del values[register]
            for output in values.keys() & self.outputs:
                if is_whole:
                    results[output] = values[output]
                else:
                    place(output, rows, values[output])[...] = values[output]

        parallel.for_each(run, self.parts, self.cost)
        for output, index, whole in placed:
            if whole is not results[output]:
                results[output][index] = whole[index]
        return tuple([results[output] for output in self.outputs])

    def _parts(self, threads: int) -> list[tuple[slice, list[Any]]]:
        """A lone part shares each op on its own, which is better where the weights outweigh the rows."""
        links = self.links.values()
        threads = min(threads, self.length // 2, max(int(self.cost / parallel.HANDOVER / len(links)), 2))
        repeated = sum(link.cut.repeated for link in links) * (1 - 1 / threads)
        saved = sum(parallel.WORTH_SHARING if link.cut.repeated else link.cut.cost for link in links)
        multiple = 1 if self.length % (products.ALIGNMENT * threads) else products.ALIGNMENT
        return [
            (
                rows,
                [(*self._action(link, rows), *more) for link, more in zip(links, self.liveness, strict=True)],
            )
            for rows in parallel.slices(self.length, threads if repeated < saved else 1, multiple, self.cost)
        ]

    def _action(self, link: _Link, rows: slice) -> tuple[Any, ...]:
        """The function for these rows, its operands' registers and indices, and its result's register."""
        step, call = link.step, link.call
        if rows == slice(0, self.length):
            return step.function, [(source, None) for source in step.sources], step.target
        cut = _cut(call, link.operands, link.result.dims, link.axis, rows)
        assert cut
        operands = tuple(map(_part_type, link.operands, cut.needs))
        changed = Call(call.op, call.args, tuple({**call.attributes, **cut.attributes}.values()))
        function, result, _ = specialise_call(self.specialised, changed, (), operands)
        sources = [
            (source, need and source not in self.links and _index(*need))
            for source, need in zip(step.sources, cut.needs, strict=True)
        ]
        return partial(_first, function) if type(result) is tuple else function, sources, step.target


def _has_own_cut(call: Call) -> bool:
    """Products do. Unlike an elementwise op, they know which axis is best cut."""
    return bool((kernel := find(op_of(call))) and kernel.cut)


def _cut(call: Call, operands: list[Any], result: cuts.Shape, axis: int, rows: slice) -> cuts.Cut | None:
    """Integer ops are not cut, since they may fail, and an error needs the place of its own op."""
    kernel = find(op_of(call))
    rule = kernel and (kernel.cut or (cuts.rowwise if kernel.rowwise else None))
    if not rule or any(getattr(ty, "dtype", "float32") not in ("float32", "float64") for ty in operands):
        return None
    return rule(call.attributes, [getattr(ty, "dims", ()) for ty in operands], result, axis, rows)


def _index(axis: int, rows: slice) -> tuple[slice, ...]:
    return (*[slice(None)] * axis, rows)


def _part_type(ty: Any, need: cuts.Need) -> Any:
    if need is None:
        return ty
    axis, rows = need
    return TensorType((*ty.dims[:axis], rows.stop - rows.start, *ty.dims[axis + 1 :]), ty.dtype)


def _first(function: Callable[..., Any], *operands: Any, **out: Array) -> Any:
    return function(*operands, **out)[0]
