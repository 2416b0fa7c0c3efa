"""The files that paths on the command line stand for: finding, reading and writing them."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence

from relaxscript import limits
from relaxscript.diagnostics import Error, fault, whole_file
from relaxscript.parser import Analysis, analyse, decode

STDIN = STDOUT = "-"


def expand(paths: Sequence[str]) -> list[str]:
    """The scripts that the paths name or contain. Finding none is an error."""
    if found := find(paths, ".rx"):
        return found
    raise fault("no-files", f"there is no .rx file under {', '.join(paths)}")


def find(paths: Sequence[str], suffix: str) -> list[str]:
    """Each file once, in the order given. A folder stands for its files with the suffix, sorted."""
    found: dict[str, str] = {}
    for path in paths:
        for file in sorted(_under(path, suffix)) if path != STDIN and os.path.isdir(path) else [path]:
            found.setdefault(file if file == STDIN else os.path.realpath(file), file)
    return list(found.values())


def _under(top: str, suffix: str) -> Iterator[str]:
    unlisted: list[OSError] = []
    for folder, folders, names in os.walk(top, onerror=unlisted.append):
        folders[:] = [name for name in folders if not name.startswith(".")]
        for name in names:
            path = os.path.join(folder, name).removeprefix(os.curdir + os.sep)
            # A pipe would block, and `.#a.rx` is an editor's lock.
            if name.lower().endswith(suffix) and not name.startswith(".") and not _is_special(path):
                yield path
    # A folder that could not be listed is passed on, so that the attempt to read it reports the error.
    yield from (error.filename for error in unlisted)


def _is_special(path: str) -> bool:
    return os.path.exists(path) and not os.path.isfile(path)


def name_of(path: str) -> str:
    return "<stdin>" if path == STDIN else path


def read(path: str) -> bytes:
    try:
        if path == STDIN:
            return sys.stdin.buffer.read(limits.FILE_CHARACTERS + 1)
        with open(path, "rb") as file:
            return file.read(limits.FILE_CHARACTERS + 1)
    except OSError as error:
        message = f"the file cannot be read: {error.strerror}"
        raise fault("unreadable-file", message, whole_file(name_of(path))) from None


def load(path: str, data: bytes | None = None) -> Analysis:
    """Read and analyse a script, and raise its errors if it has any."""
    analysis = analyse(decode(read(path) if data is None else data, name_of(path)), name_of(path))
    if analysis.diagnostics:
        raise Error(analysis.diagnostics)
    return analysis


def write(output: str, content: bytes) -> None:
    from relaxscript.atomic import replacing

    with replacing(output) as file:
        file.write(content)


def protect(output: str, inputs: Iterable[str]) -> None:
    """Refuse an output that is one of the inputs, under whatever name."""
    if output == STDOUT or not os.path.isfile(output):
        return
    target = os.stat(output)
    for path in inputs:
        try:
            found = os.fstat(sys.stdin.fileno()) if path == STDIN else os.stat(path)
        except OSError:
            continue
        if os.path.samestat(target, found):
            message = f"writing {output} would overwrite the input {name_of(path)}"
            raise fault("would-overwrite", message, help="give the output another name")
