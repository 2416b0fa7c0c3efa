"""Cutting inside what was fused: a Relax function is inlined, and a kernel is split between two loop nests.

Either way the program does what it did, and the values inside become values of the main function.
`isolation` then keeps the part with the fault, if the other program has those values too.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count
from typing import Any

from relaxscript import op
from relaxscript.analysis.call_graph import CallGraph
from relaxscript.analysis.regions import deduce
from relaxscript.debug.reduction.bindings import edited
from relaxscript.debug.reduction.disagreement import Disagreement, Draft
from relaxscript.debug.reduction.functions import with_functions
from relaxscript.debug.reduction.isolation import chosen, isolated
from relaxscript.debug.reduction.shrinking import Cut, checked
from relaxscript.debug.sizes import dims_of
from relaxscript.diagnostics import Error
from relaxscript.ir import Apply, Binding, Expr, Function, GetItem, GlobalVar, Module, SymVar, Tuple, Var, tir
from relaxscript.ir.scalar import convert
from relaxscript.ir.subtyping import substitute
from relaxscript.ir.traversal import walk
from relaxscript.ops.calling import call_site
from relaxscript.transform.graph import substitution

# A program with more calls than this is not split, since isolation should shrink it first.
_MOST_CALLS = 4


def _sizes_in_call(given: Mapping[Any, Expr]) -> dict[Any, Any]:
    """A callee's symbolic dimensions in the caller's terms, from the argument for each parameter."""
    stated = (zip(dims_of(param.ty), dims_of(arg.ty), strict=False) for param, arg in given.items())
    return {ours: theirs for dims in stated for ours, theirs in dims if isinstance(ours, SymVar)}


def _replaced(module: Module, function: str, call: Binding, bindings: Sequence[Binding]) -> Module:
    entry: Any = module[function]
    body = edited(entry.body, lambda binding: bindings if binding is call else [binding], nested=False)
    return checked(with_functions(module, replace(entry, body=body)))


def _split_call(module: Module, binding: Binding, at: int) -> tuple[list[Binding], list[tir.PrimFunc]] | None:
    """The bindings and the two kernels that stand for a call, if its kernel can be split before nest `at`."""
    site: Any = call_site(binding.value)
    kernel: Any = module[site.callee.name]
    root = kernel.body[0]
    halves = root.body[:at], root.body[at:]
    used = [{node for node in walk(half) if isinstance(node, tir.Buffer)} for half in halves]
    written = [{region.buffer for region in deduce((), (), (), None, half)[1]} for half in halves]
    local = [allocation.buffer for allocation in root.allocations]
    given = dict(zip(kernel.params, site.args.fields, strict=False))
    outputs = kernel.params[len(given) :]
    handed = [b for b in (*local, *outputs) if b in written[0] and (b in used[1] or b in outputs)]
    if not handed or written[0] & (written[1] | set(given)) or any(b.scope != "global" for b in handed):
        return None
    if any(b in used[0] and b in used[1] and b not in handed for b in (*local, *outputs)):
        return None
    sizes = _sizes_in_call(given)
    held: dict[tir.Buffer, Expr] = dict(given)
    bindings: list[Binding] = []
    kernels: list[tir.PrimFunc] = []

    def add(half: int, name: str, results: Sequence[tir.Buffer]) -> None:
        reads = [buffer for buffer in held if buffer in used[half]]
        params = (*reads, *results)
        allocations = tuple(a for a in root.allocations if a.buffer in used[half] and a.buffer not in params)
        body = (replace(root, body=halves[half], allocations=allocations),)
        attrs = {key: value for key, value in kernel.attrs.items() if key != "global_symbol"}
        kernels.append(replace(kernel, name=name, params=params, body=body, attrs=attrs, private=True))
        callee, args = GlobalVar(name, kernels[-1].ty), tuple(held[buffer] for buffer in reads)
        types = [substitute(buffer.ty, sizes) for buffer in results]
        if not results:
            bindings.append(Binding(binding.var, Apply(callee, args, binding.var.ty)))
            return
        call = op.call_tir(callee, Tuple(args), out_ty=types[0] if len(types) == 1 else types)
        bindings.append(Binding(whole := Var(results[0].name, call.ty), call))
        held[results[0]] = whole
        for index, buffer in enumerate(results if len(results) > 1 else ()):
            held[buffer] = item = Var(buffer.name, call.ty)
            bindings.append(Binding(item, GetItem(whole, index, call.ty)))

    add(0, _name_of_half(module, kernel.name, "head"), handed)
    add(1, _name_of_half(module, kernel.name, "tail"), [buffer for buffer in outputs if buffer not in handed])
    if outputs:
        results = tuple(held[buffer] for buffer in outputs)
        bindings.append(Binding(binding.var, results[0] if len(results) == 1 else Tuple(results)))
    return bindings, kernels


def _name_of_half(module: Module, kernel: str, half: str) -> str:
    whole = re.sub(r"_(head|tail)\d*$", "", kernel)
    return next(name for number in count() if (name := f"{whole}_{half}{number or ''}") not in module)


def _calls(module: Module, function: str) -> list[tuple[Binding, int]]:
    """Each call of a kernel that can be split, with the number of loop nests in the kernel's root block."""
    found = []
    entry = module[function]
    for binding in entry.body.bindings if isinstance(entry, Function) else ():
        site = call_site(binding.value)
        if site and isinstance(site.callee, GlobalVar) and isinstance(site.args, Tuple) and not site.in_place:
            kernel = module[site.callee.name]
            if isinstance(kernel, tir.PrimFunc) and all(isinstance(p, tir.Buffer) for p in kernel.params):
                root = kernel.body[0] if len(kernel.body) == 1 else None
                if isinstance(root, tir.Block) and not root.matches:
                    found.append((binding, len(root.body)))
    return found if len(found) <= _MOST_CALLS else []


def _splits(module: Module, function: str) -> dict[tuple[int, int], Module]:
    """The module with one kernel split, by the number of the call and of the nest."""
    found = {}
    for number, (call, nests) in enumerate(_calls(module, function)):
        for at in range(1, nests):
            with suppress(Error):
                if parts := _split_call(module, call, at):
                    found[number, at] = _replaced(with_functions(module, *parts[1]), function, call, parts[0])
    return found


def _inlined(module: Module, function: str) -> Module:
    """The module with the last call of a Relax function replaced by the callee's bindings."""
    entry, calls = module[function], CallGraph(module)
    for binding in reversed(list(entry.body.bindings)) if isinstance(entry, Function) else ():
        call = binding.value
        if isinstance(call, Apply) and isinstance(callee := calls.target(call.callee), Function):
            given: dict[Any, Expr] = dict(zip(callee.params, call.args, strict=True))
            given |= {var: convert(size, var.dtype) for var, size in _sizes_in_call(given).items()}
            with suppress(Error):
                body = substitution.substitute(callee.body, given)
                return _replaced(
                    module, function, binding, [*body.bindings, replace(binding, value=body.result)]
                )
    return module


def _drafts_after_inlining(pair: Disagreement) -> Iterable[Draft]:
    a, b = _inlined(pair.a, pair.function), _inlined(pair.b, pair.function)
    return () if a is pair.a and b is pair.b else isolated(pair, a, b)


def _drafts(pair: Disagreement) -> Iterator[Draft]:
    ours, theirs = _splits(pair.a, pair.function), _splits(pair.b, pair.function)
    for place in sorted(ours.keys() | theirs.keys()):
        for draft in isolated(pair, ours.get(place, pair.a), theirs.get(place, pair.b)):
            if len(draft.a) <= len(pair.a) and len(draft.b) <= len(pair.b):
                yield draft


CALLS = Cut[Any]("calls", _drafts_after_inlining, chosen, singly=True)
STAGES = Cut[Any]("loop nests", _drafts, chosen, singly=True)
