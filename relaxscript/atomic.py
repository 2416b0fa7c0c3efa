"""Writing a file so that it is whole, old or new, whenever and however the process stops."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from relaxscript.diagnostics import Source, Span, fault


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once the block has ended well.

    It keeps the old one's permissions and owner, and a symlink keeps pointing at it.
    """
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            with open(path, "wb") as device:
                yield device
        else:
            with _replacement(os.path.realpath(path)) as file:
                yield file
    except BrokenPipeError:
        raise
    except OSError as error:
        place = Span(Source("", os.fspath(path)), 0, 0)
        raise fault("unwritable-file", f"the file cannot be written: {error.strerror}", place) from None


@contextmanager
def _replacement(target: str) -> Iterator[BinaryIO]:
    old = os.stat(target) if os.path.exists(target) else None
    # A rename would succeed all the same, and the superuser has access to everything.
    if old and not (old.st_mode & 0o222 and os.access(target, os.W_OK)):
        raise PermissionError(errno.EACCES, "it is read-only")
    temporary = os.path.join(os.path.dirname(target), f".relaxscript-{os.urandom(6).hex()}.tmp")
    mode = 0o600 if old else 0o666
    try:
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if old:
            for owner in ((-1, old.st_gid), (old.st_uid, -1)) if hasattr(os, "chown") else ():
                with suppress(OSError):
                    os.chown(temporary, *owner)
            os.chmod(temporary, stat.S_IMODE(old.st_mode))
        os.replace(temporary, target)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(temporary)
