"""Keeps the tensors of a large dump out of its text.

The tools copy a text many times, which a gigabyte of base64 would not survive. So as a large file is read,
each tensor's record is decoded into a *payload*, and a short *stand-in* takes its place. The text is checked,
formatted and upgraded in that *abridged* form, and `pieces` writes the records back exactly as they were.
"""

import binascii
import io
import os
import re
import struct
from collections.abc import Callable, Iterator
from itertools import chain
from weakref import WeakValueDictionary

from relaxscript import limits
from relaxscript.diagnostics import fault
from relaxscript.ir import tensor_records

# A smaller text, or a shorter record, is left as it is.
LARGE_TEXT = 2**24
LARGE_RECORD = 2**10
# A multiple of 3 bytes is whole groups of base64.
_PIECE = 3 * 2**18
# The base64 of the magic number with which every record starts.
_START = b"P6G0lvBAXt0"
# It has the record's header, the payload's name, and the number of backslashes that escape each slash.
_STAND_IN = re.compile(r"<tensor:([0-9a-f]++):([0-9a-f]{64}):([012])>")


class Payload:
    """A tensor's bytes. Its stand-ins have a meaning for as long as something holds this object."""

    def __init__(self, data: bytes, name: str) -> None:
        self.data, self.name = data, name
        _BY_NAME[name] = _BY_IDENTITY[id(data)] = self


_BY_NAME = WeakValueDictionary[str, Payload]()
_BY_IDENTITY = WeakValueDictionary[int, Payload]()


class AbridgedBytes(bytes):
    payloads: list[Payload]


class AbridgedText(str):
    payloads: list[Payload]


def holding(text: str) -> str:
    """The text, as a string that keeps its payloads alive. A string made from an abridged one needs this."""
    if not (payloads := payloads_in(text)):
        return text
    held = AbridgedText(text)
    held.payloads = payloads
    return held


def payloads_in(text: str | bytes) -> list[Payload]:
    if not _BY_NAME:
        return []
    if isinstance(text, bytes):
        text = text.decode("latin-1") if b"<tensor:" in text else ""
    return [payload for found in _STAND_IN.finditer(text) if (payload := _BY_NAME.get(found[2]))]


def payload_of(data: bytes) -> Payload | None:
    return _BY_IDENTITY.get(id(data))


def new_payload(data: bytes) -> Payload:
    return Payload(data, os.urandom(32).hex())


def stand_in(header: bytes, payload: Payload, backslashes: int = 0) -> str:
    return f"<tensor:{header.hex()}:{payload.name}:{backslashes}>"


def record_behind(text: str) -> tuple[bytes, bytes] | None:
    """The header and the elements, if the text is a stand-in."""
    found = _STAND_IN.fullmatch(text)
    return found and (bytes.fromhex(found[1]), _BY_NAME[found[2]].data)


def pieces(text: str) -> Iterator[str]:
    """The whole text that an abridged one stands for, a piece at a time."""
    held = {payload.name: payload for payload in text.payloads} if isinstance(text, AbridgedText) else {}
    position = 0
    for found in _STAND_IN.finditer(text) if held else ():
        if found[2] not in held:
            continue
        yield text[position : found.start()]
        header, data = bytes.fromhex(found[1]), memoryview(held[found[2]].data)
        slash, first = "\\" * int(found[3]) + "/", -len(header) % 3
        yield _base64(header + data[:first]).decode().replace("/", slash)
        for start in range(first, len(data), _PIECE):
            yield _base64(data[start : start + _PIECE]).decode().replace("/", slash)
        position = found.end()
    yield text[position:]


def whole(text: str) -> str:
    """`pieces`, joined. `str.join` would hold the text twice, whereas CPython extends a string in place."""
    if not isinstance(text, AbridgedText):
        return text
    joined, batch, size = "", [], 0
    for piece in chain(pieces(text), [None]):
        batch.append(piece or "")
        size += len(piece or "")
        # Batches grow with the text, so that the time stays linear where the string has to be copied.
        if piece is None or 32 * size > len(joined):
            joined += "".join(batch)
            batch, size = [], 0
    return joined


def abridged(text: str) -> str:
    if len(text) <= LARGE_TEXT:
        return text
    slices = (text[at : at + _PIECE].encode(errors="surrogatepass") for at in range(0, len(text), _PIECE))
    content = _Abridger(lambda: next(slices, b""), b"").content()
    if len(content) > limits.FILE_CHARACTERS:
        return text
    return holding(content.decode(errors="surrogatepass"))


def read_abridged(read: Callable[[int], bytes]) -> bytes:
    """A file's content. Reading stops once even the abridged content is past the limit on a file's size."""
    start = read(LARGE_TEXT + 1)
    return start if len(start) <= LARGE_TEXT else _Abridger(lambda: read(_PIECE), start).content()


def _base64(data: bytes | memoryview) -> bytes:
    return binascii.b2a_base64(data, newline=False)


class _Abridger:
    def __init__(self, more: Callable[[], bytes], start: bytes) -> None:
        self.more, self.buffer, self.position = more, start, 0
        self.text, self.payloads = bytearray(), list[Payload]()

    def content(self) -> AbridgedBytes:
        try:
            while self._fill() and len(self.text) <= limits.FILE_CHARACTERS:
                found = self.buffer.find(_START, self.position)
                if found == self.position:
                    if not self._take_record():
                        self._keep(found + len(_START))
                # The buffer's last bytes may be the first of a record.
                elif found < 0:
                    self._keep(max(len(self.buffer) - len(_START), self.position + 1))
                else:
                    self._keep(found)
        except MemoryError:
            self.payloads.clear()
            raise fault(
                "out-of-memory", "there is not enough memory for the constants of this text"
            ) from None
        content = AbridgedBytes(self.text)
        content.payloads = self.payloads
        return content

    def _fill(self) -> bool:
        """Make sure that the buffer has a whole header. Returns whether any input is left."""
        while len(self.buffer) - self.position < 4 * LARGE_RECORD and (piece := self.more()):
            self.buffer, self.position = self.buffer[self.position :] + piece, 0
        return self.position < len(self.buffer)

    def _keep(self, end: int) -> None:
        self.text += self.buffer[self.position : end]
        self.position = end

    def _piece(self) -> bytes:
        """What the buffer has of the current string."""
        self._fill()
        end = self.buffer.find(b'"', self.position)
        return self.buffer[self.position : end if end >= 0 else None].rstrip(b"\\")

    def _take_record(self) -> bool:
        """Only what `pieces` would write again is taken. From any damage on, the record stays in the text."""
        import hashlib

        piece = self._piece()
        if len(piece) < LARGE_RECORD or not (header := _header(piece)):
            return False
        data, digest, skipped = io.BytesIO(), hashlib.sha256(), len(header)
        slash, rest = b"", b""
        while piece:
            if not slash and (at := piece.find(b"/")) >= 0:
                slash = piece[max(len(piece[:at].rstrip(b"\\")), at - 2) : at + 1]
            plain = piece.replace(slash, b"/") if len(slash) > 1 else piece
            if len(slash) > 1 and len(piece) - len(plain) != (len(slash) - 1) * plain.count(b"/"):
                break
            # The last group waits, since only it may have padding.
            plain = rest + plain
            cut = (len(plain) - 1) // 4 * 4
            if (decoded := _decoded(plain[:cut])) is None or 4 * len(decoded) != 3 * cut:
                break
            data.write(decoded[skipped:])
            digest.update(decoded[skipped:])
            self.position += len(piece)
            piece, rest, skipped = self._piece(), plain[cut:], 0
        if skipped:
            return False
        if (decoded := _decoded(rest)) is not None and _base64(decoded) == rest:
            data.write(decoded)
            digest.update(decoded)
            rest = b""
        # Equal tensors share their memory, also between the files of a comparison.
        payload = _BY_NAME.get(digest.hexdigest()) or Payload(data.getvalue(), digest.hexdigest())
        self.payloads.append(payload)
        self.text += stand_in(header, payload, max(len(slash) - 1, 0)).encode() + rest.replace(b"/", slash)
        return True


def _decoded(text: bytes) -> bytes | None:
    try:
        return binascii.a2b_base64(text, strict_mode=True)
    except binascii.Error:
        return None


def _header(piece: bytes) -> bytes | None:
    """The bytes before the elements, which at the highest rank take 748 characters."""
    plain = piece[: 4 * LARGE_RECORD].replace(b"\\", b"")[:748]
    record = io.BytesIO(_decoded(plain) or b"")
    try:
        tensor_records.read_header(record.read, {})
    except (ValueError, struct.error):
        return None
    return record.getvalue()[: record.tell()]
