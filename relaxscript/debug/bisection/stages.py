"""Sorts dumps into compiles, and each compile into the stages of its program.

`DumpIR` writes a file after every pass, however deeply nested. So beside the program's stages there are
repeats, empty modules, and whole compiles of other programs, such as the kernels that `FoldConstant` builds.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from relaxscript.analysis.call_graph import closure
from relaxscript.debug.bisection.dumps import Dump
from relaxscript.diagnostics import Error
from relaxscript.ir import Module, tir

# As in `Module.name(` or `"name"`.
_CALLEE = re.compile(r"""[."'](\w+)[("']""")
# TVM's `BlockBuilder.finalize` runs this pass, so it shows the work of the pass around it before that ends.
_FINALISER = "NormalizeGlobalVar"
_THREAD_SYNC = "ThreadSync"
_AFTER_THREAD_SYNC = (_THREAD_SYNC, "InferFragment", "LowerThreadAllreduce")
# `ThreadSync` runs three times: for "shared" memory, and then for each of these scopes.
_LATER_SCOPES = ('"shared.dyn"', '"warp"')


class Stage:
    """One state of the program: the first dump that shows it, and the later ones that repeat it.

    launcher: for a dump of device kernels, the last stage whose host code can be run.
    """

    def __init__(self, dump: Dump, explicit_barriers: bool, launcher: "Stage | None" = None) -> None:
        self.dump, self.explicit_barriers, self.launcher = dump, explicit_barriers, launcher
        self.repeats: list[Dump] = []

    def __repr__(self) -> str:
        return f"Stage({self.dump.path!r})"

    @property
    def maker(self) -> str:
        """The pass that made this stage from the one before."""
        is_inner = self.dump.pass_name == _FINALISER and self.repeats
        return (self.repeats[0] if is_inner else self.dump).pass_name

    @cached_property
    def homes(self) -> dict[str, Dump]:
        """For each function, the dump that defines it."""
        own = dict.fromkeys(self.dump.names("relax", "kernel", "device"), self.dump)
        return (self.launcher.homes if self.launcher else {}) | own

    def reached_from(self, name: str) -> list[str]:
        """A function and all that it calls."""

        def callees(caller: str) -> set[str]:
            return set(_CALLEE.findall(self.homes[caller].text_of(caller))) & self.homes.keys()

        return sorted(closure([name], callees))

    def text_from(self, name: str) -> str:
        return "".join(self.homes[n].preamble + self.homes[n].text_of(n) for n in self.reached_from(name))

    def fingerprint(self, name: str) -> tuple[str, str, bool]:
        """A key that is equal in two stages only if the function behaves the same in both."""
        text = self.text_from(name)
        # The barrier mode matters only for a kernel that has threads.
        return name, text, self.explicit_barriers and "thread" in text

    @cached_property
    def _parsed(self) -> Module | Error:
        try:
            return self.dump.parse()
        except Error as error:
            return error.at(self.dump.span)

    @property
    def as_written(self) -> Module:
        """Raises `Error` if the dump cannot be read."""
        if isinstance(self._parsed, Error):
            raise self._parsed
        return self._parsed

    @cached_property
    def module(self) -> Module:
        return self.completed(self.as_written)

    def completed(self, module: Module) -> Module:
        """Add the launcher's functions to a parsed dump, and mark its kernels if barriers are explicit."""
        functions = dict(self.launcher.module.functions) if self.launcher else {}
        for name, function in module.functions.items():
            if self.explicit_barriers and isinstance(function, tir.PrimFunc):
                # Kernels of several stages may run in one module, so the mark goes on each kernel.
                function = replace(function, attrs={**function.attrs, "tirx.is_global_func": True})
            functions[name] = function
        return replace(module, functions=functions)


@dataclass
class Compile:
    first: Dump
    # The stages that hold the whole program, and then those that hold only the kernels of the last of them.
    whole: list[Stage] = field(default_factory=list)
    kernels: list[Stage] = field(default_factory=list)
    # The dumps that hold packed functions.
    packed: list[Dump] = field(default_factory=list)
    # The dumps of other modules, which a pass made and lowered for its own use.
    nested: list[Dump] = field(default_factory=list)
    _thread_syncs: int = 0
    # The position of the later dump in which this program was last found to continue.
    _resumes: int = 0

    @property
    def stages(self) -> list[Stage]:
        return self.whole + self.kernels

    @property
    def _has_relax(self) -> bool:
        return any(stage.dump.names("relax") for stage in self.whole)

    def _shares_function(self, dump: Dump) -> bool:
        """Whether a dump has a function with the name of one in the last stage."""
        last = next((stage for stage in reversed(self.stages) if stage.homes), None)
        if last is None:
            return True
        if relax := dump.names("relax"):
            return not relax.isdisjoint(last.dump.names("relax"))
        return not dump.definitions.keys().isdisjoint(last.homes.keys() - last.dump.names("relax"))

    def _goes_on(self, dumps: Sequence[Dump], index: int) -> bool:
        """Whether a later dump holds this program's Relax functions, or its kernels if it has none."""
        if self._resumes <= index:
            later = (
                i for i in range(index + 1, len(dumps)) if bool(dumps[i].names("relax")) == self._has_relax
            )
            self._resumes = next((i for i in later if self._shares_function(dumps[i])), 0)
        return self._resumes > index

    def take(self, dumps: Sequence[Dump], index: int, always_explicit: bool) -> bool:
        """Add the next dump, unless it starts another compile."""
        dump = dumps[index]
        if dump.is_empty_module and (index + 1 < len(dumps) or self.packed):
            self.nested.append(dump)
        elif not dump.definitions:
            # The dump cannot be read. That leaves a gap, unless it comes after `MakePackedAPI`.
            if self.packed:
                self.packed.append(dump)
            else:
                self._add(self.kernels or self.whole, dump, always_explicit)
        elif self.packed and dump.names("relax", "kernel") and not dump.names("packed"):
            return False
        elif not (self.packed or self._shares_function(dump)):
            # Once the kernels are lowered, a later function of the same name belongs to another compile.
            if not self.kernels and self._goes_on(dumps, index):
                self.nested.append(dump)
            elif self.kernels or bool(dump.names("relax")) != self._has_relax:
                return False
            else:
                self._add(self.whole, dump, always_explicit)
        elif dump.names("relax") and self.kernels:
            return False
        elif not self.kernels and (dump.names("relax") or not self._has_relax):
            self._add(self.whole, dump, always_explicit)
        elif not self.kernels and self._is_part(dump) and self._goes_on(dumps, index):
            self.nested.append(dump)
        else:
            self._add(self.kernels, dump, always_explicit)
        return True

    def _is_part(self, dump: Dump) -> bool:
        """Whether a dump has only some of the program's kernels. TVM's own build always has them all."""
        return not self.whole[-1].dump.names("kernel") <= dump.definitions.keys()

    def _add(self, stages: list[Stage], dump: Dump, explicit: bool) -> None:
        if dump.names("packed"):
            self.packed.append(dump)
            if not dump.names("device"):
                return
        explicit = self._has_all_barriers(dump) or explicit
        last = stages[-1] if stages else None
        if last and dump.repeats(last.dump) and explicit == last.explicit_barriers:
            last.repeats.append(dump)
        else:
            is_device_code = self.packed or (dump.names("device") and not dump.names("kernel", "relax"))
            stages.append(Stage(dump, explicit, last.launcher or last if last and is_device_code else None))

    def _has_all_barriers(self, dump: Dump) -> bool:
        if dump.pass_name.endswith(_THREAD_SYNC):
            self._thread_syncs += 1
        elif self._thread_syncs or dump.pass_name.endswith(_AFTER_THREAD_SYNC):
            self._thread_syncs = len(_LATER_SCOPES) + 1
        pending = _LATER_SCOPES[self._thread_syncs - 1 :]
        return self._thread_syncs > 0 and not any(scope in dump.text for scope in pending)


def compiles(dumps: Sequence[Dump], explicit_barriers: bool) -> list[Compile]:
    found: list[Compile] = []
    for index, dump in enumerate(dumps):
        if not (found and found[-1].take(dumps, index, explicit_barriers)):
            found.append(Compile(dump))
            found[-1].take(dumps, index, explicit_barriers)
    return found
