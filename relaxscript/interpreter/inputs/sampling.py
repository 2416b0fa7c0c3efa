"""Random values for inputs, within the domains that their uses allow."""

import math
from typing import Any, Literal, NamedTuple

import numpy as np

from relaxscript.diagnostics import Error, Span, fault
from relaxscript.interpreter import values
from relaxscript.interpreter.free_memory import free_memory
from relaxscript.interpreter.inputs.signature import Leaf
from relaxscript.interpreter.kernels.registry import Array
from relaxscript.ir import ANY, Dim, PrimType, ShapeType, TensorType, Type, Var, dtypes
from relaxscript.ir.arith.dims import evaluate
from relaxscript.ir.constants import numpy_dtype
from relaxscript.ir.traversal import variables_in
from relaxscript.ops.domains import Domain

# For a dimension that nothing fixes.
DEFAULT_SIZE = 8
_DEFAULT_RANK = 2
# The parameter by which TVM's nn frontend orders debugging calls. It is always null.
_EFFECT_TOKEN = "_io"
# Below this many bytes, the system is not asked how much memory is free.
_ALWAYS_FITS = 2**24
# The first and last value of each range that does not depend on the dtype.
_INTEGER_RANGES = {"counts": (1, 4), "bits": (0, 1), "small": (-8, 8)}


class Style(NamedTuple):
    """How to draw the inputs that are free to take any value. Weights and indices are not among them."""

    # "counts" are safe as a divisor, a shift or a size. "whole" is the whole range of the dtype.
    integers: Literal["counts", "bits", "small", "whole"] = "counts"
    # The standard deviation of floats.
    scale: float = 1
    # 1 for values that are all positive or true, and -1 for all negative or false.
    sign: int = 0
    # A number that lone values equal, and that the elements of tensors lie around.
    float_centre: float | None = None
    integer_centre: int | None = None
    # "rounded" floats are often equal, and "special" ones include NaN and the infinities.
    floats: Literal["normal", "rounded", "special"] = "normal"
    # Changing this gives different values in the same style.
    draw: int = 0


PLAIN = Style()


def is_free(dtype: str, domain: Domain) -> bool:
    """Whether a style applies to an input."""
    if dtypes.is_float(dtype):
        return not domain.interval and domain.fan_in == 1
    return dtype != "handle" and not domain.interval and domain.bound is None


def unstated_rank(ty: Type) -> int:
    """How many dimensions a tensor or shape has whose sizes its type does not give."""
    if not isinstance(ty, TensorType | ShapeType) or _stated_shape(ty) is not None:
        return 0
    return _DEFAULT_RANK if ty.ndim < 0 else ty.ndim


def _stated_shape(ty: Type) -> Any:
    return ty.shape if isinstance(ty, TensorType) else getattr(ty, "values", ())


class Request(NamedTuple):
    """Everything that determines the value of a random input, so that equal requests can share one array."""

    leaf: Leaf
    shape: tuple[int, ...]
    dtype: str
    domain: Domain
    seed: int
    style: Style

    def sample(self) -> Any:
        leaf, shape, dtype, domain, seed, style = self
        if isinstance(leaf.ty, ShapeType):
            return shape
        if leaf.ty is ANY and leaf.name == _EFFECT_TOKEN:
            return None
        if not isinstance(leaf.ty, TensorType | PrimType) or dtype == "handle":
            raise fault(
                "missing-input", f"the input `{leaf.name}` of type {leaf.ty} cannot be made up", leaf.span
            )
        is_scalar = isinstance(leaf.ty, PrimType)
        if is_scalar and dtypes.is_integer(dtype) and domain.bound is None and style == PLAIN:
            return min(DEFAULT_SIZE, dtypes.integer_range(dtype)[-1])
        # Each input has a stream of its own, so giving one leaves the others as they were.
        stream = [seed % 2**64, leaf.position, len(leaf.path), *leaf.path, *filter(None, [style.draw])]
        try:
            array = _random_array(np.random.default_rng(stream), shape, dtype, domain, style)
        except MemoryError:
            raise fault("out-of-memory", f"there is not enough memory for `{leaf.name}`", leaf.span) from None
        return array.item() if is_scalar else array


class Sampler:
    """known: the values of variables, and the sizes of unstated axes, which count from -1 down."""

    def __init__(self, known: dict[Any, Any]) -> None:
        self.known = known

    def size(self, dim: Dim) -> int:
        if isinstance(dim, int):
            return dim
        try:
            return int(evaluate(dim, {var: self.known.get(var, DEFAULT_SIZE) for var in variables_in(dim)}))
        except Error:  # An extent within a kernel may depend on its data.
            return DEFAULT_SIZE

    def shape(self, ty: Type) -> tuple[int, ...]:
        stated = _stated_shape(ty)
        if isinstance(stated, Var):
            return self.known.get(stated) or self.shape(stated.ty)
        if stated is not None:
            return tuple(map(self.size, stated))
        return tuple(self.known.get(axis, DEFAULT_SIZE) for axis in range(-unstated_rank(ty), 0))

    def request(self, leaf: Leaf, domain: Domain, seed: int, style: Style) -> Request:
        """It keeps only the part of the style that counts, so that equal values have equal requests."""
        dtype = getattr(leaf.ty, "dtype", None) or "float32"
        if not is_free(dtype, domain):
            style = Style(draw=style.draw * (domain.fan_in == 1))
        elif dtypes.is_float(dtype):
            style = style._replace(integers=PLAIN.integers, integer_centre=None)
        else:
            style = style._replace(scale=PLAIN.scale, floats=PLAIN.floats, float_centre=None)
        return Request(leaf, self.shape(leaf.ty), dtype, domain, seed, style)


def require_room(requests: list[Request], span: Span | None) -> None:
    """Refuse inputs that cannot fit before any is made, since the system would swap rather than fail."""
    total = draft = 0
    for leaf, shape, dtype, *_ in requests:
        if not isinstance(leaf.ty, TensorType):
            continue
        try:
            size = values.byte_size(shape, dtype)
            values.require_room(size, f"the input `{leaf.name}`")
        except Error as error:
            raise error.at(leaf.span) from None
        total += size
        if (drawn := _drawn_as(dtype)) != dtype:
            draft = max(draft, math.prod(shape) * np.dtype(drawn).itemsize)
    if total + draft > _ALWAYS_FITS and total + draft > (free := free_memory()):
        message = f"the random inputs need {total + draft:,} bytes, and only {free:,} are available"
        raise fault("out-of-memory", message, span)


def _drawn_as(dtype: str) -> str:
    """The dtype in which NumPy's generator makes values for this one."""
    if dtypes.is_float(dtype):
        return "float32"
    return dtype if dtype == "bool" or dtype in dtypes.COMMON else "int64"


def _random_array(
    generator: np.random.Generator, shape: tuple[int, ...], dtype: str, domain: Domain, style: Style
) -> Array:
    if dtype == "bool":
        array = np.full(shape, style.sign > 0) if style.sign else generator.integers(0, 2, shape, bool)
    elif dtypes.is_integer(dtype):
        array = _integers(generator, shape, dtype, domain, style)
    else:
        array = _floats(generator, shape, domain, style)
    with np.errstate(over="ignore"):
        return np.asarray(array).astype(numpy_dtype(dtype), copy=False)


def _floats(generator: np.random.Generator, shape: tuple[int, ...], domain: Domain, style: Style) -> Array:
    if domain.interval:
        array = np.asarray(generator.random(shape, np.float32))
        array *= domain.interval[1] - domain.interval[0]
        array += domain.interval[0]
    else:
        array = np.asarray(generator.standard_normal(shape, np.float32))
    array *= style.scale / math.sqrt(max(domain.fan_in, 1))
    if style.floats == "rounded":
        return np.round(array)
    if style.floats == "special":
        return np.where(
            generator.random(shape) < 0.5, generator.choice([np.nan, np.inf, -np.inf], shape), array
        )
    if style.float_centre is not None:
        return array * (array.size > 1) + style.float_centre
    return np.copysign(array, style.sign) if style.sign else array


def _integers(
    generator: np.random.Generator, shape: tuple[int, ...], dtype: str, domain: Domain, style: Style
) -> Array:
    limits = dtypes.integer_range(dtype)
    if domain.bound is not None:
        low, high = 0, max(domain.bound - 1, 0)
    elif domain.interval:
        low, high = _INTEGER_RANGES["counts"]
    elif domain.is_shift and style != PLAIN:
        low, high = 0, dtypes.info(dtype).bits - 1
    elif style.integer_centre is not None:
        reach = math.prod(shape) > 1
        low, high = style.integer_centre - reach, style.integer_centre + reach
    elif style.sign:
        low, high = sorted((style.sign, 8 * style.sign))
    elif style.integers == "whole":
        return _whole_range(generator, shape, dtype)
    else:
        low, high = _INTEGER_RANGES[style.integers]
    low, high = (min(max(end, limits.start), limits.stop - 1) for end in (low, high))
    return generator.integers(low, high + 1, shape, _drawn_as(dtype))


def _whole_range(generator: np.random.Generator, shape: tuple[int, ...], dtype: str) -> Array:
    """Uniform values, of which some are replaced: a uniform draw never gives a zero or a small number."""
    limits, size, drawn = dtypes.integer_range(dtype), math.prod(shape), _drawn_as(dtype)
    array = generator.integers(limits.start, limits.stop, size, drawn)
    chosen = generator.permutation(size)[: (3 * size + 1) // 4] if size < 2**16 else np.arange(0, size, 7)
    shortened, special = chosen[1::2], chosen[::2]
    array[shortened] >>= generator.integers(0, dtypes.info(dtype).bits, shortened.size, drawn)
    edges = [edge for edge in (0, -1, 1, limits.stop - 1, limits.start, 0, 2, -2) if edge in limits]
    array[special] = np.resize(np.array(edges, drawn), special.size)
    return np.reshape(array, shape)
