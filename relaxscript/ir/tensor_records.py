"""TVM's binary record of one tensor: a DLPack header, the shape, the size in bytes, and the elements.

Metadata blocks and parameter files are both made of these.
"""

import struct
from collections.abc import Callable, Mapping
from typing import NamedTuple

from relaxscript import limits
from relaxscript.ir import dtypes

_MAGIC = 0xDD5E40F096B4A13F
# Magic, reserved, device type and id, rank, and the dtype's code, bits and lanes.
_HEADER = struct.Struct("<QQiiiBBH")
_CODES = {"int": 0, "uint": 1, "float": 2, "bfloat": 4, "bool": 6}
_SMALL_FLOAT_CODES = {name: code for code, name in enumerate(dtypes.SMALL_FLOATS, 7)}
_KINDS = {code: name for name, code in (_CODES | _SMALL_FLOAT_CODES).items()}


class Header(NamedTuple):
    dtype: str
    shape: tuple[int, ...]
    nbytes: int


def read_header(read: Callable[[int], bytes], renumbered: Mapping[tuple[int, int], str]) -> Header:
    """`read` gives the next bytes. `renumbered` has the dtypes of an older release, by code and width.

    Raises `ValueError` or `struct.error` if this is no record.
    """
    magic, _, _, _, rank, code, bits, lanes = _HEADER.unpack(read(_HEADER.size))
    if magic != _MAGIC or code not in _KINDS or lanes != 1 or not 0 <= rank <= limits.RANK:
        raise ValueError
    *shape, nbytes = struct.unpack(f"<{rank + 1}q", read(8 * (rank + 1)))
    if min(shape, default=0) < 0 or nbytes < 0:
        raise ValueError
    kind = _KINDS[code]
    dtype = renumbered.get((code, bits)) or (f"{kind}{bits}" if kind in _CODES and kind != "bool" else kind)
    return Header(dtype, tuple(shape), nbytes)


def write_header(header: Header) -> bytes:
    dtype, shape, nbytes = header
    code = _SMALL_FLOAT_CODES.get(dtype) or _CODES[dtype.rstrip("0123456789")]
    fixed = _HEADER.pack(_MAGIC, 0, 1, 0, len(shape), code, dtypes.info(dtype).bits, 1)
    return fixed + struct.pack(f"<{len(shape) + 1}q", *shape, nbytes)


def unpack(data: bytes, bits: int) -> bytes:
    """One element to a byte, from elements that are packed with the high bits first.

    TVM saves a byte for each element all the same. Those after the packed ones are stray memory.
    """
    import numpy as np

    elements = np.unpackbits(np.frombuffer(data, np.uint8), count=len(data) * bits).reshape(-1, bits)
    return (np.packbits(elements, axis=1) >> (8 - bits)).tobytes()


def pack(data: bytes, bits: int) -> bytes:
    import numpy as np

    elements = np.unpackbits(np.frombuffer(data, np.uint8)).reshape(-1, 8)[:, -bits:]
    return np.packbits(elements).tobytes().ljust(len(data), b"\0")
