"""Runs a kernel one statement and one thread at a time on Python numbers.

It is the reference for the vectorised interpreter, and shares no code with it.
"""

import itertools
import operator

import numpy as np

from relaxscript.ir import FloatImm, IntImm, PrimOp, tir

# The value of memory that nothing has written.
UNDEFINED = None


class Fault(Exception):
    """The kernel indexes out of range or divides by zero."""


class UndefinedUse(Exception):
    """An undefined value reached an index, a condition or a result."""


class Conflict(Exception):
    """Two iterations of a parallel loop use one element, and one of them writes it."""


class Inexact(Exception):
    """A float grew so large that the order of a sum would show."""


class _Jump(Exception):
    pass


def _truncated(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


_BINARY = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "min": min,
    "max": max,
    "//": operator.floordiv,
    "%": operator.mod,
    "/": _truncated,
    "truncmod": lambda a, b: a - b * _truncated(a, b),
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}


def _as(value, dtype):
    if dtype == "bool":
        return bool(value)
    if "float" in dtype:
        if abs(value) > 2**14:
            raise Inexact
        return float(value)
    half = 2 ** (np.dtype(dtype).itemsize * 8 - 1)
    return (int(value) + half) % (2 * half) - half


class Thread:
    """Runs statements in order. `execute` is a generator that pauses at each barrier."""

    def __init__(self, env):
        self.env = env

    def note(self, array, index, writes):
        """In a parallel loop, raise if another iteration has used the element and either writes it."""
        if parallel := self.env.get("parallel"):
            var, users = parallel
            # Holding the array keeps its id from being used again.
            _, earlier = users.setdefault((id(array), index), (array, set()))
            if any(other != self.env[var] and (writes or wrote) for other, wrote in earlier):
                raise Conflict
            earlier.add((self.env[var], writes))

    def read(self, buffer, index):
        array, unwritten = self.env[buffer]
        self.note(array, index, False)
        return UNDEFINED if unwritten[index] else array[index].item()

    def write(self, buffer, index, value):
        array, unwritten = self.env[buffer]
        self.note(array, index, True)
        unwritten[index] = value is UNDEFINED
        array[index] = value or 0

    def needed(self, expr):
        value = self.evaluate(expr)
        if value is UNDEFINED:
            raise UndefinedUse
        return value

    def position(self, node):
        index = tuple(self.needed(i) for i in node.indices)
        if not all(0 <= i < n for i, n in zip(index, self.env[node.buffer][0].shape, strict=True)):
            raise Fault
        return index

    def evaluate(self, expr):
        if isinstance(expr, IntImm | FloatImm):
            return expr.value
        if isinstance(expr, tir.Load):
            return self.read(expr.buffer, self.position(expr))
        if not isinstance(expr, PrimOp):
            return self.env[expr]
        first = self.evaluate(expr.args[0])
        if first is UNDEFINED and expr.op not in _BINARY:
            return UNDEFINED
        match expr.op:
            case "if_then_else" | "Select":
                return self.evaluate(expr.args[1 if first else 2])
            case "and":
                return first and self.evaluate(expr.args[1])
            case "or":
                return first or self.evaluate(expr.args[1])
            case "not":
                return not first
            case "Cast":
                return _as(first, expr.dtype)
        second = (self.needed if expr.op in ("//", "%", "/", "truncmod") else self.evaluate)(expr.args[1])
        if first is UNDEFINED or second is UNDEFINED:
            return UNDEFINED
        try:
            return _as(_BINARY[expr.op](first, second), expr.dtype)
        except ZeroDivisionError:
            raise Fault from None

    def iterate(self, values, var, body):
        for self.env[var] in values:
            try:
                yield from self.execute(body)
            except _Jump as jump:
                if jump.args == ("break",):
                    break

    def loop(self, node):
        start = self.needed(node.start)
        if node.thread == "blockIdx.x":
            run_blocks(node, self.env)
            return
        values = range(start, start + self.needed(node.extent))
        if node.kind == "parallel":
            self.env["parallel"] = node.var, {}
        yield from self.iterate(values, node.var, node.body)
        if node.kind == "parallel":
            del self.env["parallel"]

    def allocate(self, buffer):
        shape = [self.evaluate(size) for size in buffer.shape]
        self.env[buffer] = np.zeros(shape, buffer.dtype), np.ones(shape, bool)

    def execute(self, body):
        env = self.env
        for node in body:
            match node:
                case tir.Store():
                    value = self.evaluate(node.value)
                    self.write(node.buffer, self.position(node), value)
                case tir.For():
                    yield from self.loop(node)
                case tir.While():
                    holds = iter(lambda node=node: bool(self.needed(node.condition)), False)
                    yield from self.iterate(holds, None, node.body)
                case tir.Jump():
                    raise _Jump(node.kind)
                case tir.If():
                    yield from self.execute(node.then if self.needed(node.condition) else node.otherwise)
                case tir.Let() | tir.Axis():
                    env[node.var] = self.evaluate(node.value)
                case tir.Allocate():
                    self.allocate(node.buffer)
                case tir.Evaluate(value=PrimOp(op="tvm_storage_sync")):
                    yield
                case tir.Evaluate():
                    pass
                case tir.Block():
                    if node.where is None or self.needed(node.where):
                        yield from self.execute(node.axes + node.allocations)
                        if all(env[axis.var] == 0 for axis in node.axes if axis.kind == "reduce"):
                            yield from self.execute(node.init or ())
                        yield from self.execute(node.body)
                case _:
                    raise NotImplementedError(type(node))


class GpuThread(Thread):
    """One thread of a block. The others see its stores only after the next barrier."""

    def __init__(self, env, ids, accesses, racing):
        super().__init__(env)
        self.ids, self.accesses, self.racing = ids, accesses, racing
        self.pending, self.epoch = {}, 0

    def loop(self, node):
        if node.thread:
            mine = self.ids[node.thread]
            yield from self.iterate([mine] * (mine < self.needed(node.extent)), node.var, node.body)
        else:
            yield from super().loop(node)

    def access(self, buffer, index, writes, value):
        """The value, unless an earlier run has found that this access races."""
        place, me = (self.ids["blockIdx.x"], self.epoch, buffer, index), tuple(self.ids.values())
        self.accesses.setdefault(place, []).append((me, writes, value))
        return UNDEFINED if (place, me, writes) in self.racing else value

    def read(self, buffer, index):
        value = self.pending.get((buffer, index), super().read(buffer, index))
        return value if buffer.scope == "local" else self.access(buffer, index, False, value)

    def write(self, buffer, index, value):
        if buffer.scope == "local":
            super().write(buffer, index, value)
        else:
            self.pending[buffer, index] = self.access(buffer, index, True, value)

    def publish(self):
        for (buffer, index), value in self.pending.items():
            Thread.write(self, buffer, index, value)
        self.pending, self.epoch = {}, self.epoch + 1


def run_blocks(launch, env):
    """Each block has its own shared memory and each thread its own local memory, wherever it is allocated."""
    extents = {"threadIdx.x": 1, "threadIdx.y": 1}
    for node in tir.statements(launch.body):
        if isinstance(node, tir.For) and node.thread:
            extents[node.thread] = max(extents[node.thread], node.extent.value)

    def with_new(env, scope):
        thread = Thread(dict(env))
        for buffer in env:
            if isinstance(buffer, tir.Buffer) and buffer.scope == scope:
                thread.allocate(buffer)
        return thread.env

    for block in range(launch.extent.value):
        shared = with_new(env, "shared")
        threads = [
            GpuThread(
                with_new(shared, "local"),
                {"blockIdx.x": block, **dict(zip(extents, ids, strict=True))},
                env["accesses"],
                env["racing"],
            )
            for ids in itertools.product(*map(range, extents.values()))
        ]
        running = [thread.execute([launch]) for thread in threads]
        while running:
            running = [steps for steps in running if next(steps, "done") != "done"]
            for thread in threads:
                thread.publish()


def _racing(accesses):
    """The reads that race with a write, and the writes that race with a write of another value."""
    for place, events in accesses.items():
        writers = {thread for thread, writes, _ in events if writes}
        written = {value for _, writes, value in events if writes}
        for thread, writes, value in events:
            # Threads may all store one value, and then read it back.
            if writers - {thread} and not (thread in writers and written == {value}):
                yield place, thread, writes


def run_in_order(kernel, *args, barriers_complete=True):
    """Run a kernel on arrays, in place. Unless its barriers are known to be complete, look for races."""
    racing = set()
    if not barriers_complete:
        racing = set(_racing(_run(kernel, [arg.copy() for arg in args], racing, strict=False)))
    _run(kernel, args, racing, strict=True)


def _run(kernel, args, racing, strict):
    env = {param: (arg, np.zeros(arg.shape, bool)) for param, arg in zip(kernel.params, args, strict=True)}
    env |= {"accesses": {}, "racing": racing}
    list(Thread(env).execute(kernel.body))
    if strict and any(env[param][1].any() for param in kernel.params):
        raise UndefinedUse
    return env["accesses"]
