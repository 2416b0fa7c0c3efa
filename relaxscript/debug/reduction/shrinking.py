"""The search for a smaller case: delta debugging, over each kind of cut in turn."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from relaxscript.diagnostics import Error
from relaxscript.ir import Module
from relaxscript.parser import parse
from relaxscript.printer import script

Case = TypeVar("Case")


class Cut(NamedTuple, Generic[Case]):
    """One way to make a case smaller. It is made at any number of its sites at once."""

    # What it cuts, for progress reports.
    name: str
    sites: Callable[[Case], Iterable[Any]]
    # Makes the cut at some sites, and returns a draft. An ill-typed draft or an `Error` just rejects the
    # attempt.
    apply: Callable[[Case, Collection[Any]], Any]
    # Whether its sites are alternatives, to be tried one by one, in order.
    singly: bool = False


# Given a draft, its cut and the best case so far, returns the case to keep, or None to reject it.
Judge = Callable[[Any, Cut[Case], Case], Case | None]


def shrink(best: Case, cuts: Sequence[Cut[Case]], judge: Judge[Case]) -> Case:
    """Make cuts for as long as the judge accepts any. It must accept only what is smaller."""
    idle = turn = 0
    while idle < len(cuts):
        cut = cuts[turn % len(cuts)]
        before, best = best, (_cut_singly if cut.singly else _cut_in_chunks)(best, cut, judge)
        idle, turn = idle + 1 if best is before else 0, turn + 1
    return best


def _attempt(best: Case, cut: Cut[Case], sites: Iterable[Any], judge: Judge[Case]) -> Case | None:
    try:
        return judge(cut.apply(best, set(sites)), cut, best)
    except Error:
        return None


def _cut_singly(best: Case, cut: Cut[Case], judge: Judge[Case]) -> Case:
    attempts = (_attempt(best, cut, [site], judge) for site in cut.sites(best))
    return next((kept for kept in attempts if kept is not None), best)


def _cut_in_chunks(best: Case, cut: Cut[Case], judge: Judge[Case]) -> Case:
    """Cut at all sites, then at each half, each quarter, and so on."""
    sites = list(cut.sites(best))
    length = len(sites)
    while length:
        # Going backwards, a cut does not move the sites that are still to be tried.
        end = len(sites)
        while end > 0:
            start = max(end - length, 0)
            if (kept := _attempt(best, cut, sites[start:end], judge)) is not None:
                best, sites = kept, list(cut.sites(kept))
            end = min(start, len(sites))
        length = (min(length, len(sites)) + 1) // 2 if length > 1 else 0
    return best


def text_of(module: Module) -> str:
    return script(module, types=False)


def checked(draft: Module, path: str = "<reduced>") -> Module:
    """The module that a draft's text describes, with every type inferred again. Raises `Error` if ill typed.

    Cuts edit nodes freely, and leave types and scopes stale. This is what keeps their results well formed.
    """
    return parse(text_of(draft), path)
