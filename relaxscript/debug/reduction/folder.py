"""The folder that a reduction leaves, for a bug report."""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from relaxscript.atomic import replacing
from relaxscript.debug.program import input_arrays
from relaxscript.debug.reduction.disagreement import Disagreement
from relaxscript.debug.reduction.reproduction import INPUTS, Run, building_script, comparing_script
from relaxscript.debug.reduction.shell import PROGRAM
from relaxscript.debug.reduction.shrinking import text_of
from relaxscript.debug.sizes import element_count
from relaxscript.diagnostics import Error, fault
from relaxscript.interpreter.inputs import gather
from relaxscript.interpreter.inputs.array_files import PathLike, save_arrays
from relaxscript.interpreter.inputs.signature import leaves_of, main_function, runnable
from relaxscript.interpreter.undefined import arrays_in
from relaxscript.ir import Module

A, B, SCRIPT = "a.rx", "b.rx", "repro.py"
_NAMES = (A, B, PROGRAM, INPUTS, SCRIPT)
# Made-up inputs are not worth a file that is too large for a bug report.
_MOST_MADE_UP_ELEMENTS = 2**24


class Folder:
    """Saves one reduction, as often as it improves. It replaces only the files that it wrote itself.

    Raises `Error` if the folder has a file with one of their names, or cannot be written.
    """

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        # The names of the files that it has written.
        self.files: list[str] = []
        self._require_free(_NAMES)
        existing = next(
            folder for folder in (self.path, *self.path.absolute().parents) if os.path.lexists(folder)
        )
        if not (existing.is_dir() and os.access(existing, os.W_OK | os.X_OK)):
            raise fault(
                "unwritable-file", f"cannot write to {self.path}: {existing} is not a writable folder"
            )

    def save_pair(self, pair: Disagreement) -> None:
        arrays, arguments = input_arrays(pair.inputs), pair.arguments_of_b()
        # B may take inputs that A does not, such as weights that were prepared beforehand.
        known = set(map(id, arrays.values()))
        extra = (array for array in arrays_in(tuple(arguments)) if id(array) not in known)
        arrays |= {f"b.{number}": array for number, array in enumerate(extra)}
        a = Run(A, pair.a, pair.function, list(pair.inputs.values()))
        b = Run(B, pair.b, pair.function, arguments)
        script = comparing_script(a, b, arrays, pair.tolerance(), pair.fault.code)
        self._save({A: text_of(pair.a), B: text_of(pair.b), INPUTS: arrays, SCRIPT: script})

    def save_program(self, module: Module, with_script: bool = True) -> None:
        """The inputs are made up. Without them, the script only builds the program."""
        files: dict[str, Any] = {PROGRAM: text_of(module)}
        if with_script:
            run, name = None, main_function(module)
            if name and (inputs := _made_up_inputs(module, name)) is not None:
                run, files[INPUTS] = Run(PROGRAM, module, name, list(inputs.values())), input_arrays(inputs)
            files[SCRIPT] = building_script(PROGRAM, module, run, files.get(INPUTS, {}))
        self._save(files)

    def _save(self, files: dict[str, Any]) -> None:
        self._require_free(name for name in files if name not in self.files)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise fault("unwritable-file", f"cannot make the folder {self.path}: {error.strerror}") from None
        for name, content in files.items():
            self.files += [name] * (name not in self.files)
            if isinstance(content, str):
                with replacing(self.path / name) as file:
                    file.write(content.encode(errors="surrogateescape"))
            else:
                save_arrays(self.path / name, content)

    def _require_free(self, names: Iterable[str]) -> None:
        for name in names:
            if os.path.lexists(self.path / name):
                message = f"{self.path / name} exists, and a reduction may write a file of that name"
                raise fault("would-overwrite", message, help="choose another folder, or remove that file")


def _made_up_inputs(module: Module, name: str) -> dict[str, Any] | None:
    function = runnable(module, name)
    elements = element_count(
        (leaf.ty for leaf in leaves_of(function)), lambda size: size if isinstance(size, int) else 8
    )
    with suppress(Error):
        if elements <= _MOST_MADE_UP_ELEMENTS and not function.private:
            return gather(module, name, random=True)
    return None
