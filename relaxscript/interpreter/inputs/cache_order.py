"""Recovers the order in which weights were given to TVM's tensor cache, which may store them in another.

TVM collects tensors into a shard until it would reach a size cap. A tensor of at least half the cap that does
not fit is written at once in a shard of its own, ahead of those that are waiting. It may pass a tensor of the
same type, so a check of types would not notice.
"""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from relaxscript.diagnostics import Error
from relaxscript.interpreter.inputs.stored_arrays import Stored
from relaxscript.interpreter.vm import checks
from relaxscript.ir import TensorType, Type, dtypes

# The cap is not recorded. It is a whole number of MiB, and 32 by default.
_CAPS = [mebibytes * 2**20 for mebibytes in (32, *range(1, 1025))]


def original_order(shards: Sequence[Sequence[Stored]], types: Sequence[Type]) -> list[str] | None:
    """The names for a tuple of these types, if TVM would have cut that tuple into exactly these shards."""
    tensors = [tensor for shard in shards for tensor in shard]
    if len(tensors) != len(types) or all(len(shard) != 1 for shard in shards):
        return None
    if not all(dtypes.lookup(tensor.dtype) for tensor in tensors):
        return None
    stored_types: list[Type] = [TensorType(tensor.shape, tensor.dtype) for tensor in tensors]
    if (exact := _exact_types(types, stored_types)) is None:
        return None
    nbytes = {ty: tensor.nbytes for ty, tensor in zip(stored_types, tensors, strict=True)}
    sizes, lengths = [nbytes[ty] for ty in exact], list(map(len, shards))
    for cap in _CAPS:
        cut = _cut(sizes, cap)
        positions = [position for shard in cut for position in shard]
        if list(map(len, cut)) == lengths and [exact[position] for position in positions] == stored_types:
            return [tensor.name for _, tensor in sorted(zip(positions, tensors, strict=True))]
    return None


def _exact_types(types: Sequence[Type], stored: Sequence[Type]) -> list[Type] | None:
    """A stored type for each item. One with symbolic sizes takes the first that fits and is left over."""
    left_over, known, found = Counter(stored) - Counter(types), set(stored), []
    for ty in types:
        exact = ty if ty in known else next((other for other in +left_over if _fits(ty, other)), None)
        if exact is None:
            return None
        left_over[exact] -= 1
        found.append(exact)
    return found


def _fits(ty: Type, stored: Type) -> bool:
    with suppress(Error):
        checks.match([checks.Expectation(ty, "", None)], [stored], {})
        return True
    return False


def _cut(sizes: Sequence[int], cap: int) -> list[list[int]]:
    """The positions of the tensors in each shard."""
    shards: list[list[int]] = []
    waiting: list[int] = []
    total = 0
    for position, size in enumerate(sizes):
        if total + size < cap:
            waiting.append(position)
            total += size
        elif 2 * size >= cap:
            shards.append([position])
        else:
            shards.append(waiting)
            waiting, total = [position], size
    return [*shards, waiting] if waiting else shards
