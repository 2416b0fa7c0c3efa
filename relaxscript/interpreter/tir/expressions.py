"""From the expressions of a kernel to terms, and the state that lowering a kernel keeps."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from relaxscript.builder.tir.intrinsics import INTRINSICS
from relaxscript.diagnostics import Error, Span, fault
from relaxscript.interpreter.tir import c_library, operations
from relaxscript.interpreter.tir.algebra import (
    FALSE,
    TRUE,
    ZERO,
    apply,
    cast,
    number,
    value_of,
    variable,
)
from relaxscript.interpreter.tir.buffers import Pointer, View
from relaxscript.interpreter.tir.statements import (
    INLINE_SIZE,
    Action,
    Allocate,
    Fail,
    Statement,
    Store,
    flatten,
)
from relaxscript.interpreter.tir.terms import Index, Linear, Load, Loop, Memory, Term, itemsize
from relaxscript.interpreter.tir.threads import threads_of
from relaxscript.ir import FloatImm, GlobalVar, IntImm, PrimExpr, PrimOp, dtypes, tir

_HINTS = ("likely", "tvm_thread_invariant", "ignore_loop_partition")
_EXTERNS = ("call_pure_extern", "call_extern", "call_llvm_pure_intrin", "call_llvm_intrin")
_VECTORS = (
    "Broadcast",
    "Ramp",
    "get_active_lane_mask",
    "vectorlow",
    "vectorhigh",
    "Shuffle",
    "vectorcombine",
)


def element_of(dtype: str) -> str:
    return dtypes.info(dtype).element


def lanes_of(dtype: str) -> int:
    lanes = dtypes.info(dtype).lanes
    if lanes < 0:
        raise fault("cannot-run", f"{dtype} has as many lanes as the hardware, so it cannot run")
    return lanes


# TVM's CPU prefill reads this buffer of one element as `scale_O[d_idx]`, and works only because LLVM keeps it
# in a register. Every model with a paged cache has that kernel. In any other buffer, such a read is an error.
MISINDEXED_SCALAR = "scale_O"


class Expressions(ABC):
    def __init__(self) -> None:
        self.statements: list[Statement] = []
        # The value of each variable: a term, a `View`, a `Pointer`, or for a vector a function of the lane.
        self.bound: dict[Any, Any] = {}
        self.loops: tuple[Loop, ...] = ()
        self.guards: tuple[Term, ...] = ()
        self.span: Span | None = None
        self.misindexed: set[tir.Buffer] = set()
        # The scope of each allocation as the text gives it, and whether only intrinsics know its layout.
        self.scopes: dict[Memory, str] = {}
        self._opaque: dict[Memory, bool] = {}
        # Whether this is a host function that launches kernels, whose threads all share what it allocates.
        self.on_host = False

    @abstractmethod
    def call_kernel(self, name: str, args: Sequence[Any]) -> Term: ...

    @abstractmethod
    def call_packed(self, name: Any, args: Sequence[Any]) -> Term: ...

    @abstractmethod
    def hardware(self, call: PrimOp, name: str, args: Sequence[Any], lane: Linear) -> Term:
        """One lane of an intrinsic or extern function that is no operation on scalars."""

    def emit(self, action: Action) -> None:
        if FALSE not in self.guards or isinstance(action, Allocate):
            self.statements.append(Statement(action, self.loops, self.guards, self.span))

    @contextmanager
    def inside(self, *guards: Term, loop: Loop | None = None) -> Iterator[None]:
        outside = self.loops, self.guards
        self.loops += (loop,) if loop and loop.extent != 1 else ()
        self.guards = flatten((*self.guards, *guards))
        try:
            yield
        finally:
            self.loops, self.guards = outside

    @contextmanager
    def deferring_errors(self) -> Iterator[None]:
        """Turn an error in lowering into a statement that fails, so that it counts only if it is reached."""
        try:
            yield
        except Error as error:
            self.emit(Fail(tuple(error.at(self.span).diagnostics)))

    @contextmanager
    def each(self, extent: int) -> Iterator[Linear]:
        """Inside a new serial loop. It gives the loop's variable."""
        loop = Loop(extent)
        with self.inside(loop=loop):
            yield variable(loop)

    def cell(self, dtype: str, temporary: bool = False) -> Load:
        """A new scalar variable, which starts as zero."""
        memory = Memory(dtype, temporary, scope="local")
        self.emit(Allocate(memory, 1))
        return Load(memory, (), dtype, self.span)

    def allocated(self, dtype: str, size: int, scope: str, name: str, movable: bool = False) -> Pointer:
        """New memory, which is undefined. `scope` is as the text gives it."""
        sharing = next((known for known in ("global", "shared", "warp") if scope.startswith(known)), "local")
        if threads_of(self.loops):
            sharing = "local" if sharing == "global" else sharing
        elif self.on_host:
            sharing = "global"
        memory = Memory(dtype, scope=sharing, name=name, span=self.span, movable=movable)
        self.scopes[memory] = scope
        self.emit(Allocate(memory, size))
        return Pointer(memory, size * itemsize(dtype))

    def undefined(self, dtype: str, name: str) -> Load:
        return Load(self.allocated(dtype, 1, "local", name).memory, (), dtype, self.span)

    def use_layout(self, memory: Memory, opaque: bool) -> None:
        """Only the hardware knows where the elements of a warp's matrix lie, so no index can name one."""
        if self._opaque.setdefault(memory, opaque) != opaque:
            raise fault("cannot-run", f"`{memory.name}` cannot run with both matrix intrinsics and indices")

    def kept(self, term: Term) -> Term:
        """The term's value at this point, saved in a temporary if later stores could change it."""
        if term.safe and term.size <= INLINE_SIZE:
            return term
        cell = self.cell(term.dtype, temporary=True)
        self.emit(Store(cell, term))
        return cell

    def kept_vector(self, dtype: str, value: Callable[[Linear], Term]) -> Callable[[Linear], Load]:
        """Save a vector in a temporary, and give the function that loads each lane of it."""
        memory = Memory(element_of(dtype), temporary=True, scope="local")
        lanes, span = lanes_of(dtype), self.span
        self.emit(Allocate(memory, lanes))

        def at(lane: Linear) -> Load:
            return Load(memory, (Index(lane, lanes, 1),), memory.dtype, span)

        with self.each(lanes) as lane:
            self.emit(Store(at(lane), value(lane)))
        return at

    def bind(self, var: PrimExpr, value: PrimExpr) -> None:
        if var.dtype == "handle":
            pointer = self.pointer(value)
            self.bound[var] = pointer._replace(offset=self.kept(pointer.offset))
        elif lanes_of(var.dtype) > 1:
            self.bound[var] = self.kept_vector(var.dtype, partial(self.term, value))
        else:
            self.bound[var] = self.kept(cast(self.term(value), var.dtype))

    def lookup(self, var: Any) -> Any:
        if self.bound.get(var) is None:
            raise fault("unbound-dimension", f"the arguments give `{var.name}` no value")
        return self.bound[var]

    def term(self, expr: Any, lane: Linear = ZERO) -> Term:
        """One lane of an expression. A scalar is the same in each."""
        if isinstance(expr, IntImm | FloatImm):
            return number(expr.value, element_of(expr.dtype))
        if isinstance(expr, tir.LetIn):
            self.bind(expr.var, expr.value)
            return self.term(expr.body, lane)
        if isinstance(expr, tir.Load):
            load = self.element(expr.buffer, expr.indices, lane)
            if expr.buffer in self.misindexed and all(map(_starts_at_zero, load.indices)):
                load = self.lookup(expr.buffer).element([ZERO] * len(load.indices), self.span)
            if expr.predicate is None:
                return load
            return apply("Select", cast(self.term(expr.predicate, lane), "bool"), load, number(0, load.dtype))
        if isinstance(expr, PrimOp):
            return self._operation(expr, lane)
        if not isinstance(expr, PrimExpr) or expr.dtype == "handle":
            raise fault("cannot-run", f"expected a number to compute with, found {expr!r}")
        found = self.lookup(expr)
        term: Term = found if isinstance(found, Term) else found(lane)
        return term

    def position(self, buffer: tir.Buffer, indices: Sequence[PrimExpr], lane: Linear) -> list[Term]:
        lanes = lanes_of(buffer.dtype)
        if lanes == 1:
            return [self.term(index, lane) for index in indices]
        outer, inner = _divided(lane, lanes)
        return [*(self.term(index, outer) for index in indices), inner]

    def element(self, buffer: tir.Buffer, indices: Sequence[PrimExpr], lane: Linear) -> Load:
        view: View = self.lookup(buffer)
        self.use_layout(view.data.memory, opaque=False)
        position = self.position(buffer, indices, lane)
        if len(indices) > 1 and lanes_of(buffer.dtype) == 1 and lanes_of(indices[-1].dtype) > view.shape[-1]:
            # A vector that is longer than a row goes on in memory, as TVM's tensor intrinsics intend.
            return view.address(position).load(ZERO, view.dtype, self.span)
        return view.element(position, self.span)

    def _branch(self, condition: Term, expr: PrimExpr, lane: Linear) -> Term:
        if condition != FALSE:
            with self.inside(condition), self.deferring_errors():
                return self.term(expr, lane)
        return number(0, element_of(expr.dtype))

    def _operation(self, expr: PrimOp, lane: Linear) -> Term:
        name, args = expr.op, _operands(expr)
        if args and isinstance(args[0], GlobalVar):
            return self.call_kernel(args[0].name, args[1:])
        if name == "call_packed" and expr.args:
            return self.call_packed(expr.args[0], expr.args[1:])
        if name in ("Select", "if_then_else"):
            test = self.term(args[0], lane)
            then = self._branch(test, args[1], lane)
            return apply("Select", test, then, self._branch(apply("not", test), args[2], lane))
        if name in ("and", "or"):
            test = self.term(args[0], lane)
            return apply(
                name, test, self._branch(test if name == "and" else apply("not", test), args[1], lane)
            )
        if name in _HINTS:
            return self.term(args[0], lane)
        if name == "undef":
            return self.undefined(element_of(expr.dtype), "T.undef")
        if name == "isnullptr":
            return TRUE if isinstance(args[0], tir.Pointer) and not self.bound.get(args[0]) else FALSE
        if name in _EXTERNS and args and isinstance(args[0], str):
            name, args = c_library.operation_named(args[0]) or args[0], args[1:]
        if operations.is_known(name) and expr.dtype != "handle":
            if name == "reinterpret" and lanes_of(args[0].dtype) != lanes_of(expr.dtype):
                return self._repacked(args[0], expr.dtype, lane)
            operands, dtype = [self.term(arg, lane) for arg in args], element_of(expr.dtype)
            if name == "Cast":
                return cast(operands[0], dtype)
            return apply(name, *operands, dtype=dtype, span=self.span)
        return self._vector(expr, lane) if expr.op in _VECTORS else self.hardware(expr, name, args, lane)

    def _repacked(self, value: PrimExpr, dtype: str, lane: Linear) -> Term:
        """A lane of the value's bytes, read as a dtype with another number of lanes."""
        old, new = dtypes.info(value.dtype), dtypes.info(dtype)
        if min(old.bits, new.bits) < 8 or old.bits * old.lanes != new.bits * new.lanes:
            raise fault("cannot-run", f"T.reinterpret cannot run from {value.dtype} to {dtype}")
        memory = self.kept_vector(value.dtype, partial(self.term, value))(ZERO).memory
        return Load(memory, (Index(lane, new.lanes, 1),), new.element, self.span)

    def _vector(self, expr: PrimOp, lane: Linear) -> Term:
        name, args = expr.op, _operands(expr)
        if name == "Broadcast":
            return self.term(args[0], _divided(lane, lanes_of(args[0].dtype))[1])
        if name == "Ramp":
            step = self.term(args[1])
            return apply("+", self.term(args[0]), apply("*", step, cast(lane, step.dtype)))
        if name == "get_active_lane_mask":
            first, limit = (cast(self.term(arg), "int64") for arg in args)
            return apply("<", apply("+", first, lane), limit)
        if name in ("vectorlow", "vectorhigh"):
            return self.term(args[0], lane.plus(lanes_of(expr.dtype) * (name == "vectorhigh")))
        vectors = args[0] if name == "Shuffle" else args
        sources = [(vector, number(i)) for vector in vectors for i in range(lanes_of(vector.dtype))]
        if name == "Shuffle":
            chosen = [value_of(self.term(index)) for index in args[1]]
            if not all(i is not None and 0 <= i < len(sources) for i in chosen):
                raise fault("cannot-run", f"T.Shuffle runs only with constant indices below {len(sources)}")
            sources = [sources[i] for i in chosen]
        return _choose([self.term(*source) for source in sources], lane)  # type: ignore[arg-type]

    def pointee(self, expr: Any) -> str:
        """The dtype of the elements that a pointer points to, without lanes."""
        if isinstance(expr, PrimOp) and expr.op in ("tvm_access_ptr", "address_of", "buffer_data"):
            expr = expr.args[0]
        dtype = expr.element if isinstance(expr, tir.Pointer) else getattr(expr, "dtype", None)
        return element_of(dtype) if dtype and dtype != "handle" else self.pointer(expr).memory.dtype

    def pointer(self, expr: Any) -> Pointer:
        found: Pointer
        if isinstance(expr, tir.Pointer):
            found = self.lookup(expr)
        elif isinstance(expr, tir.Buffer):
            found = self.lookup(expr).address([ZERO] * len(self.lookup(expr).shape))
        elif not isinstance(expr, PrimOp):
            raise fault("cannot-run", f"expected a pointer, found {expr!r}")
        elif expr.op == "buffer_data":
            found = self.lookup(expr.args[0]).data
        elif expr.op == "address_of" and isinstance(load := expr.args[0], tir.Load):
            found = self.lookup(load.buffer).address(self.position(load.buffer, load.indices, ZERO))
        elif expr.op in ("address_of", "reinterpret", "Cast"):
            found = self.pointer(expr.args[-1])
        elif (
            expr.op == "TVMBackendAllocWorkspace" and (size := value_of(self.term(expr.args[2]))) is not None
        ):
            found = self.allocated("uint8", int(size), "global", "workspace")
        elif expr.op in ("handle_add_byte_offset", "ptr_byte_offset"):
            found = self.pointer(expr.args[0]).moved(self.term(expr.args[1]), "uint8")
        elif expr.op == "tvm_access_ptr":
            dtype = getattr(expr.args[0], "dtype", "uint8")
            count = apply("*", cast(self.term(expr.args[2]), "int64"), number(lanes_of(dtype)))
            found = self.pointer(expr.args[1]).moved(count, element_of(dtype))
        else:
            raise fault(
                "cannot-run", f"T.{expr.op} cannot run: it needs the hardware or runtime that it is for"
            )
        return found


def _operands(expr: PrimOp) -> tuple[Any, ...]:
    """Without the name of the result's dtype, which some intrinsics take first."""
    record = INTRINSICS.get(expr.op)
    return expr.args[1:] if record and record.named and record.result == 0 else expr.args


def _starts_at_zero(index: Index) -> bool:
    return isinstance(index.value, Linear) and index.value.bounds[0] == 0


def _divided(lane: Linear, lanes: int) -> tuple[Any, Any]:
    if lanes == 1 or lane.bounds[1] < lanes:
        return (lane, ZERO) if lanes == 1 else (ZERO, lane)
    return apply("//", lane, number(lanes)), apply("%", lane, number(lanes))


def _choose(terms: list[Term], lane: Linear) -> Term:
    if len(terms) == 1:
        return terms[0]
    half = len(terms) // 2
    low, high = _choose(terms[:half], lane), _choose(terms[half:], lane.plus(-half))
    return apply("Select", apply("<", lane, number(half)), low, high)
