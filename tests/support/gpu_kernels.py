"""Random GPU kernels, as text, in the forms that TVM's schedules give. A barrier follows each step."""

import random

BLOCKS, ROWS, LANES = 2, 2, 4
THREADS = ROWS * LANES
BARRIER = 'T.tvm_storage_sync("shared")'
BIND_Y = f'for ty in T.thread_binding({ROWS}, thread="threadIdx.y"):'
BIND_X = f'for tx in T.thread_binding({LANES}, thread="threadIdx.x"):'
ME = f"(ty * {LANES} + tx)"


class GpuKernel:
    """`exchanges` allows statements in which a thread reads what another one writes."""

    def __init__(self, seed, exchanges=True):
        self.random, self.exchanges = random.Random(seed), exchanges
        self.lines, self.counters, self.count = [], [], 0
        # Before TVM compacts them, buffers have room for every block and thread.
        self.compact = self.random.random() < 0.5
        # TVM lifts the thread loops to the outside late. Until then, each step has its own.
        self.lifted = self.random.random() < 0.6

    def text(self):
        shared, local = (THREADS, 2) if self.compact else (BLOCKS * THREADS, BLOCKS * THREADS * 2)
        tensor = f'T.Buffer(({BLOCKS}, {THREADS}), "int32")'
        self.write(0, "@T.prim_func(s_tir=True)", f"def main(X: {tensor}, Y: {tensor}):")
        for name, size, scope in (("S", shared, "shared"), ("U", shared, "shared"), ("L", local, "local")):
            self.write(1, f'{name} = T.sblock_alloc_buffer(({size},), "int32", scope="{scope}")')
        self.write(1, 'N = T.sblock_alloc_buffer((9,), "int32", scope="local")')
        self.write(1, f'for b in T.thread_binding({BLOCKS}, thread="blockIdx.x"):')
        depth = self.bind(2) if self.lifted else 2
        for target in (self.shared("S", ME), self.shared("U", ME), self.local(0), self.local(1)):
            self.step(depth, f"{target} = X[b, {self.other()}] + {self.random.randint(0, 9)}")
        self.steps(depth, self.random.randint(2, 5))
        self.step(
            depth, f"Y[b, {ME}] = {self.shared('S', self.other())} + {self.value('U')} + {self.local(1)}"
        )
        return "\n".join([*self.lines, ""])

    def write(self, depth, *lines):
        self.lines += ["    " * depth + line for line in lines]

    def bind(self, depth):
        self.write(depth, BIND_Y, "    " + BIND_X)
        return depth + 2

    def step(self, depth, *lines):
        self.write(depth if self.lifted and self.random.random() < 0.8 else self.bind(depth), *lines)
        self.write(depth, BARRIER)

    def shared(self, name, index):
        return f"{name}[{index}]" if self.compact else f"{name}[b * {THREADS} + {index}]"

    def local(self, index):
        return f"L[{index}]" if self.compact else f"L[(b * {THREADS} + {ME}) * 2 + {index}]"

    def other(self):
        k = self.random.choice([*self.counters, 1, 2, 3])
        forms = [
            f"({ME} + {k}) % {THREADS}",
            f"{THREADS - 1} - {ME}",
            f"tx * {ROWS} + ty",
            f"{k} % {THREADS}",
        ]
        return self.random.choice([*forms, ME, "tx", f"X[b, {ME}] % {THREADS}"])

    def value(self, names):
        leaves = [self.shared(self.random.choice(names), self.other()) for _ in range(3)]
        a, b = self.random.sample([*leaves, self.local(0), self.local(1), f"X[b, {ME}]", "tx"], 2)
        return self.random.choice([a, f"{a} + {b}", f"{a} - {b} * 2", f"T.max({a}, {b})"])

    def condition(self):
        return self.random.choice(["tx >= 1", "ty == 0", f"{ME} < 5", "tx % 2 == 0", f"X[b, {ME}] > 0"])

    def steps(self, depth, count):
        kinds = [self.store] * 3 + [self.accumulate, self.broadcast, self.single_thread]
        kinds += [self.exchange] * 2 * self.exchanges + [self.loop, self.repeat] * (len(self.counters) < 2)
        for _ in range(count):
            self.random.choice(kinds)(depth)

    def maybe_guarded(self, line):
        return [f"if {self.condition()}:", "    " + line] if self.random.random() < 0.4 else [line]

    def store(self, depth):
        name, source = self.random.sample("SU", 2)
        target = self.random.choice([self.shared(name, ME), self.local(0), self.local(1)])
        update = self.random.choice(["", f"{target} + "])
        self.step(depth, *self.maybe_guarded(f"{target} = {update}{self.value(source)}"))

    def exchange(self, depth):
        line = f"{self.shared('S', ME)} = {self.shared('S', ME)} + {self.value('S')}"
        on_data = [f"if {self.shared('S', self.other())} > 3:", "    " + line]
        self.step(depth, *self.random.choice([self.maybe_guarded(line), on_data]))

    def accumulate(self, depth):
        target, extent = self.local(self.random.randint(0, 1)), self.random.choice([THREADS, "tx + 1"])
        term = f"{self.shared('S', 'k')} * {self.shared('U', f'(k + {ME}) % {THREADS}')}"
        self.step(depth, f"for k in range({extent}):", f"    {target} = {target} + {term}")

    def broadcast(self, depth):
        """Every thread stores the same value."""
        self.step(depth, f"{self.shared('U', 0)} = {self.shared('S', 3)} + 1")

    def single_thread(self, depth):
        target = self.shared("U", "ty")
        self.step(depth, "if tx == 0:", f"    {target} = {target} + {self.value('S')}")

    def loop(self, depth):
        self.count += 1
        self.counters.append(name := f"i{self.count}")
        self.write(depth, f"for {name} in range({self.random.choice([2, 3, 'X[b, 0] % 3'])}):")
        self.steps(depth + 1, self.random.randint(1, 3))
        self.counters.pop()

    def repeat(self, depth):
        """As in TVM's attention kernels, every thread keeps its own copy of the counter."""
        counter = f"N[{len(self.counters)}]"
        self.write(depth, f"{counter} = 0", f"while {counter} < X[b, 1] % 3:")
        self.counters.append(counter)
        self.steps(depth + 1, self.random.randint(1, 2))
        self.write(depth + 1, f"{counter} = {counter} + 1")
        self.counters.pop()
