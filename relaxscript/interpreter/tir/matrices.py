"""The matrices that a warp holds: CUDA's tensor-core fragments, and Metal's simdgroup matrices.

Their intrinsics become plain loops of stores, so the sanitizer sees each element. The hardware spreads a
matrix over the warp in a way that no program may rely on. Here each thread has all of it, row by row.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from relaxscript.diagnostics import fault
from relaxscript.interpreter.tir.algebra import ZERO, apply, cast, number, value_of
from relaxscript.interpreter.tir.buffers import total
from relaxscript.interpreter.tir.expressions import Expressions
from relaxscript.interpreter.tir.statements import Allocate, Store
from relaxscript.interpreter.tir.terms import Index, Linear, Load, Memory, Term, linear_index
from relaxscript.interpreter.tir.threads import WARP, threads_x_last
from relaxscript.ir import PrimOp, dtypes

# From a row and a column to that element of a matrix.
Matrix = Callable[[Linear, Linear], Load]


class Shape(NamedTuple):
    """That of a product of an m × k matrix and a k × n one."""

    m: int
    n: int
    k: int

    def of(self, scope: str) -> tuple[int, int]:
        """The rows and columns of the operand that has this scope."""
        operands = {"wmma.matrix_a": (self.m, self.k), "wmma.matrix_b": (self.k, self.n)}
        return operands.get(scope, (self.m, self.n))


class Matrices:
    def __init__(self, lowering: Expressions) -> None:
        self._lowering = lowering
        # A product names no shape. It has the one with which its operands were filled or loaded.
        self._shapes: dict[Memory, Shape] = {}

    def lower(self, call: PrimOp) -> None:
        rule, count = INTRINSICS[call.op]
        if len(call.args) != count:
            raise fault("bad-argument", f"T.{call.op} takes {count} arguments, found {len(call.args)}")
        rule(self, *call.args)

    def _shape(self, data: Any, *sizes: Any) -> Shape:
        values = [value_of(self._lowering.term(size)) for size in sizes]
        if any(value is None or value < 1 for value in values):
            raise fault("bad-argument", "the sizes of a warp's matrix must be constants above 0")
        shape = self._shapes[self._lowering.pointer(data).memory] = Shape(*map(int, values))
        return shape

    def _fragment(self, data: Any, index: Any, shape: Shape) -> tuple[Matrix, tuple[int, int]]:
        """One of the matrices in a buffer, with its rows and columns."""
        lowering = self._lowering
        pointer = lowering.pointer(data)
        memory, scope = pointer.memory, lowering.scopes.get(pointer.memory, "global")
        if not scope.startswith(("wmma.", "metal.simdgroup")):
            message = f'expected a buffer of scope "wmma.*" or "metal.simdgroup", found one of "{scope}"'
            raise fault("bad-argument", message)
        if dtypes.info(memory.dtype).bits < 8:
            raise fault("cannot-run", f"a warp's matrix of {memory.dtype} cannot run")
        lowering.use_layout(memory, opaque=True)
        rows, columns = shape.of(scope)
        which = lowering.kept(cast(lowering.term(index), "int64"))

        def element(row: Linear, column: Linear) -> Load:
            offset = total([which, row, column], [rows * columns, columns, 1])
            return pointer.load(offset, memory.dtype, lowering.span)

        return element, (rows, columns)

    def _in_memory(self, address: Any, stride: Any, transposed: bool) -> Matrix:
        """The matrix at an address, whose rows are `stride` elements apart, or its columns if transposed."""
        lowering = self._lowering
        pointer, step = lowering.pointer(address), cast(lowering.term(stride), "int64")
        dtype = lowering.pointee(address)

        def element(row: Linear, column: Linear) -> Load:
            major, minor = (column, row) if transposed else (row, column)
            offset = total([apply("*", major, step), minor], [1, 1])
            return pointer.load(offset, dtype, lowering.span)

        return element

    def _assign(self, target: Matrix, size: tuple[int, int], value: Callable[[Linear, Linear], Term]) -> None:
        with self._lowering.each(size[0]) as row, self._lowering.each(size[1]) as column:
            element = target(row, column)
            self._lowering.emit(Store(element, cast(value(row, column), element.dtype)))

    def _fill(self, data: Any, shape: Shape, index: Any, value: Any) -> None:
        filling = self._lowering.term(value)
        self._assign(*self._fragment(data, index, shape), lambda row, column: filling)

    def _load(self, data: Any, shape: Shape, index: Any, address: Any, stride: Any, transposed: bool) -> None:
        fragment, size = self._fragment(data, index, shape)
        self._assign(fragment, size, self._in_memory(address, stride, transposed))

    def _store(
        self, data: Any, shape: Shape, index: Any, address: Any, stride: Any, transposed: bool
    ) -> None:
        fragment, size = self._fragment(data, index, shape)
        target = self._in_memory(address, stride, transposed)
        # The warp writes each element once, so its first thread stands for it.
        lane = apply("%", linear_index(threads_x_last(self._lowering.loops)), number(WARP))
        has_lanes = any(loop.name == "threadIdx.x" for loop in self._lowering.loops)
        with self._lowering.inside(*[apply("<=", lane, ZERO)] * has_lanes):
            self._assign(target, size, fragment)

    def _multiply(self, *args: Any) -> None:
        """`d = a @ b + c` is one operation: it adds in 32 bits or more, and rounds once."""
        lowering = self._lowering
        memories = [lowering.pointer(data).memory for data in args[::2]]
        known = {self._shapes[memory] for memory in memories if memory in self._shapes}
        if len(known) > 1:
            found = " and ".join(sorted("×".join(map(str, shape)) for shape in known))
            raise fault("shape-mismatch", f"the matrices of a product must have one shape, found {found}")
        # With no shape known, nothing has written an operand, and the result is undefined in any shape.
        shape = self._shapes[memories[0]] = known.pop() if known else Shape(8, 8, 8)
        (d, size), (a, _), (b, _), (c, _) = (
            self._fragment(args[i], args[i + 1], shape) for i in (0, 2, 4, 6)
        )
        dtype = "float32" if memories[0].dtype in ("float16", "bfloat16") else memories[0].dtype
        memory = Memory(dtype, scope="local")
        lowering.emit(Allocate(memory, shape.m * shape.n))

        def sums(row: Linear, column: Linear) -> Load:
            return Load(memory, (Index(row, shape.m, shape.n), Index(column, shape.n, 1)), dtype, None)

        self._assign(sums, size, c)
        with lowering.each(shape.k) as k:
            self._assign(
                sums,
                size,
                lambda i, j: apply("+", sums(i, j), apply("*", cast(a(i, k), dtype), cast(b(k, j), dtype))),
            )
        self._assign(d, size, sums)

    def _cuda_fill(self, data: Any, m: Any, n: Any, k: Any, index: Any, value: Any) -> None:
        self._fill(data, self._shape(data, m, n, k), index, value)

    def _metal_fill(self, data: Any, index: Any, value: Any, columns: Any, rows: Any) -> None:
        self._fill(data, self._shape(data, rows, columns, columns), index, value)

    def _cuda_operands(self, data: Any, m: Any, n: Any, k: Any, *rest: Any) -> tuple[Any, ...]:
        index, address, stride, layout = rest
        if layout not in ("row_major", "col_major"):
            raise fault("bad-argument", f'expected the layout "row_major" or "col_major", found {layout!r}')
        return data, self._shape(data, m, n, k), index, address, stride, layout == "col_major"

    def _metal_operands(self, data: Any, index: Any, address: Any, *rest: Any) -> tuple[Any, ...]:
        stride, columns, rows, flag = rest
        if (transposed := value_of(self._lowering.term(flag))) is None:
            raise fault("cannot-run", "a simdgroup matrix runs only if a constant says that it is transposed")
        return data, self._shape(data, rows, columns, columns), index, address, stride, bool(transposed)


# The rule of each intrinsic, and the number of its arguments.
INTRINSICS: dict[str, tuple[Callable[..., None], int]] = {
    "tvm_fill_fragment": (Matrices._cuda_fill, 6),
    "tvm_load_matrix_sync": (lambda self, *args: self._load(*self._cuda_operands(*args)), 8),
    "tvm_store_matrix_sync": (lambda self, *args: self._store(*self._cuda_operands(*args)), 8),
    "tvm_mma_sync": (Matrices._multiply, 8),
    "metal.make_filled_simdgroup_matrix": (Matrices._metal_fill, 5),
    "metal.simdgroup_load": (lambda self, *args: self._load(*self._metal_operands(*args)), 7),
    "metal.simdgroup_store": (lambda self, *args: self._store(*self._metal_operands(*args)), 7),
    "metal.simdgroup_multiply_accumulate": (Matrices._multiply, 8),
}
