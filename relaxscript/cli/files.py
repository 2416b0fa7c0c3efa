"""The files that paths on the command line stand for: finding, reading and writing them."""

import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from relaxscript.cli import settings
from relaxscript.diagnostics import fault, whole_file
from relaxscript.ir.abridging import pieces, read_abridged
from relaxscript.messages import series
from relaxscript.parser import Analysis
from relaxscript.sources import SourceFile, split_name
from relaxscript.sources.files import kind_of
from relaxscript.sources.folders import files_under

STDIN = STDOUT = "-"


def expand(paths: Sequence[str], *more_suffixes: str) -> list[str]:
    """The files that the paths name or contain. Finding none is an error."""
    if found := find(paths, ".rx", *more_suffixes):
        return found
    kinds = series((".rx", *more_suffixes), "or")
    raise fault("no-files", f"there is no {kinds} file under {', '.join(paths)}")


def find(paths: Sequence[str], *suffixes: str) -> list[str]:
    """Each file once, in the order given. A folder stands for its files with those suffixes, sorted."""
    found: dict[str, str] = {}
    for path in paths:
        for file in sorted(files_under(path, suffixes)) if path != STDIN and os.path.isdir(path) else [path]:
            found.setdefault(file if file == STDIN else os.path.realpath(file), file)
    return list(found.values())


def name_of(path: str) -> str:
    return "<stdin>" if path == STDIN else path


def read(path: str) -> bytes:
    try:
        if path == STDIN:
            return read_abridged(sys.stdin.buffer.read)
        with open(path, "rb") as file:
            return read_abridged(file.read)
    except OSError as error:
        message = f"the file cannot be read: {error.strerror}"
        raise fault("unreadable-file", message, whole_file(name_of(path))) from None


def source_file(argument: str, values: Mapping[str, Any] | None = None) -> tuple[SourceFile, str | None]:
    """The file that `FILE` or `FILE::NAME` names, and the script's name. The values default to `--set`'s."""
    path, name = split_name(argument)
    return SourceFile(read(path), name_of(path), settings.given() if values is None else values), name


def load(argument: str) -> Analysis:
    """Read the script that `FILE` or `FILE::NAME` names, and raise its errors if it has any."""
    file, name = source_file(argument)
    return file.load(name)


def full_name(argument: str) -> str:
    """`FILE::NAME` with all the functions around the script, or `FILE` for a file that is one script."""
    file, name = source_file(argument)
    return argument if name is None and file.whole else f"{file.path}::{file.pick(name).name}"


def write(output: str, content: bytes | str) -> None:
    from relaxscript.atomic import replacing

    with replacing(output) as file:
        file.writelines([content] if isinstance(content, bytes) else map(str.encode, pieces(content)))


def protect(output: str, inputs: Iterable[str]) -> None:
    """Refuse an output that is one of the inputs, under whatever name, or that is host to scripts."""
    if "::" in output and os.path.isfile(split_name(output)[0]) and not os.path.exists(output):
        raise fault(
            "would-overwrite", f"{output} is a part of a file", help="give the output a file of its own"
        )
    if output == STDOUT or not os.path.isfile(output):
        return
    target = os.stat(output)
    for path, _ in map(split_name, inputs):
        try:
            found = os.fstat(sys.stdin.fileno()) if path == STDIN else os.stat(path)
        except OSError:
            continue
        if os.path.samestat(target, found):
            message = f"writing {output} would overwrite the input {name_of(path)}"
            raise fault("would-overwrite", message, help="give the output another name")
    if kind_of(output) in ("python", "notebook", "markdown"):
        file = SourceFile(read(output), output)
        if file.is_host:
            message = f"writing {output} would overwrite the other code or text around its scripts"
            raise fault("would-overwrite", message, help="give the output another name")
