"""Random kernels, as text: loop nests with dependences, guards, reductions and private memory."""

import random

SIZE = 12
# A kernel writes to the first three.
RANKS = {"A": 2, "B": 2, "V": 1, "X": 2, "Y": 2}


class Nests:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.dtype = self.random.choice(["int32", "int32", "int64", "float32"])
        self.lines, self.count = [], 0
        # In scope: each index variable with its extent, each `let`, and each private buffer of size 3.
        self.indices, self.lets, self.locals = {}, [], []
        # How likely an access is to use just the loop variables, as most real ones do.
        self.regular = self.random.choice([0.3, 0.7, 0.95])

    def kernel(self):
        for _ in range(self.random.randint(1, 2)):
            if self.chance(0.15):
                self.stages()
            else:
                self.loop(1)
        params = [f'{name}: T.Buffer({(SIZE,) * rank}, "{self.dtype}")' for name, rank in RANKS.items()]
        params.append(f'P: T.Buffer(({SIZE},), "int32")')
        return "\n".join(["@T.prim_func(s_tir=True)", f"def main({', '.join(params)}):", *self.lines, ""])

    def stages(self):
        """Nests that each fill a scratch buffer for a later one, as TVM's ops do."""
        self.indices, value = {"i": 6, "j": 6}, "X[i, j]"
        for _ in range(self.random.randint(1, 3)):
            name = self.name("S")
            self.write(1, f'{name} = T.alloc_buffer((6, 6), "{self.dtype}")')
            for target in [f"{name}[i, j]", self.access("ABV")][: self.random.choice([1, 1, 2])]:
                self.write(1, "for i, j in T.grid(6, 6):")
                self.write(2, f"{target} = {self.random.choice([value, f'{value} - {self.value(1)}'])}")
            value = f"{name}[{self.random.choice(['i, j', 'j, i', '5 - i, 2', 'i // 2, j'])}]"
        self.write(1, "for i, j in T.grid(6, 6):")
        self.write(2, f"{self.access('AB')} = T.Select({self.condition()}, {value}, {self.value(0)})")
        self.indices = {}

    def chance(self, p):
        return self.random.random() < p

    def name(self, prefix):
        self.count += 1
        return f"{prefix}{self.count}"

    def write(self, depth, line):
        self.lines.append("    " * depth + line)

    def variable(self):
        return self.random.choice(list(self.indices))

    def index(self):
        a, b, k = self.variable(), self.variable(), self.random.randint(1, 4)
        n, m = self.indices[a], self.indices[b]
        if self.chance(0.004):
            return self.random.choice([f"{a} - 1", f"{a} * 5", f"6 // {a}", f"P[{a}] + 3"])
        if self.chance(self.regular):
            return a
        forms = {
            f"{a} + {k}": n + k,
            f"{a} + {b}": n + m - 1,
            f"{a} * {m} + {b}": n * m,
            str(k): 0,
            f"{a} * 2": n * 2,
            f"{n - 1} - {a}": 0,
            f"{a} // {k}": 0,
            f"{a} % {k}": 0,
            f"P[{a}]": 0,
            f"({a} * {m} + {b}) // {k + 1}": n * m // (k + 1) + 1,
            f"({a} * {m} + {b}) % {k + 1}": 0,
            f"T.max({a} - {k}, 0)": 0,
            f"T.min({a}, {b})": 0,
            f"({a} - {k}) % {SIZE}": 0,
            f"{a} * {b}": n * m,
            f"T.truncmod({a} - {k}, 3) + 2": 0,
            f"{a} - {b} + {m - 1}": n + m - 1,
        }
        form, reach = self.random.choice(list(forms.items()))
        return form if reach <= SIZE else f"({form}) % {SIZE}"

    def access(self, names):
        if self.locals and self.chance(0.35):
            return f"{self.random.choice(self.locals)}[{self.random.choice(['0', f'{self.variable()} % 3'])}]"
        name = self.random.choice(names)
        if RANKS[name] == 2 and len(self.indices) > 1 and self.chance(self.regular * 0.7):
            return f"{name}[{', '.join(list(self.indices)[:2])}]"
        return f"{name}[{', '.join(self.index() for _ in range(RANKS[name]))}]"

    def condition(self):
        a, b, k = self.variable(), self.variable(), self.random.randint(0, 5)
        compare = self.random.choice(["<", "<=", ">", ">=", "==", "!="])
        sides = [(a, k), (f"{a} * {self.indices[b]} + {b}", k * 3), (a, b), (f"{a} % 2", 0), (f"P[{a}]", k)]
        left, right = self.random.choice([*sides, (self.value(0), self.value(0))])
        test = f"{left} {compare} {right}"
        return (
            f"({test} {self.random.choice(['and', 'or'])} {self.condition()})" if self.chance(0.25) else test
        )

    def value(self, depth=2, names="ABVXXYY"):
        if depth == 0 or self.chance(0.3):
            leaves = [
                f"T.{self.dtype}({self.random.randint(1, 3)})",
                f'T.Cast("{self.dtype}", {self.index()})',
            ]
            return self.access(names) if self.chance(0.7) else self.random.choice(leaves + self.lets * 3)
        a, b = self.value(depth - 1, names), self.value(depth - 1, names)
        i, j, k = self.variable(), self.variable(), self.random.randint(1, 3)
        padded = f"T.if_then_else({k} <= {i} and {j} < {k + 2}, X[{i} - {k}, {j} + {SIZE - k - 2}], {a})"
        forms = [f"({a} + {b})", f"({a} - {b})", f"{a} * {b}", f"T.max({a}, {b})", f"T.min({a}, {b})", padded]
        forms.append(f"T.if_then_else({self.condition()}, {a}, {b})")
        forms.append(f"T.if_then_else(P[{i}] < 7, Y[{j}, P[{i}] + {SIZE - 7}], {a})")
        if "int" in self.dtype:
            divisor = self.access(names)
            forms.append(f"T.if_then_else({divisor} != 0, {a} // {divisor}, {a})")
        return self.random.choice(forms)

    def update(self, target):
        term = self.value(self.random.randint(0, 1), "XY" if self.chance(0.8) else "ABV")
        product = f"{self.access('X')} * {self.access('Y')}"
        forms = [f"{target} + {term}", f"{target} + {product}", f"{product} * {term} + {target}"]
        forms += [f"T.max({target}, {term})", f"T.min({term}, {target})", f"{target} - {product}"]
        return f"{target} = {self.random.choice([*forms, f'{target} * {term}'])}"

    def loop(self, depth):
        name, extent = self.name("i"), self.random.choice([1, 2, 3, 4, 4, 6, 8])
        bounds = str(extent)
        if self.indices and self.chance(0.15):
            outer = self.variable()
            bounds, extent = self.random.choice([outer, f"{outer}, 8", f"P[{outer}] % 8", f"{outer} % 3"]), 8
        self.write(depth, f"for {name} in range({bounds}):")
        self.indices[name] = extent
        if len(self.indices) < 3 and self.chance(0.55):
            self.loop(depth + 1)
        else:
            self.body(depth + 1, may_jump=True)
        del self.indices[name]

    def body(self, depth, may_jump=False):
        lets, private = list(self.lets), list(self.locals)
        kinds = [self.assign] * 4 + [self.accumulate] * 3 + [self.block] * 2 + [self.scan, self.extreme]
        if depth < 6:
            kinds += [self.branch, self.let, self.private, self.repeat]
            kinds += [self.loop] * 2 * (len(self.indices) < 4) + [self.jump] * may_jump
        for _ in range(self.random.choice([1, 1, 1, 2, 3])):
            self.random.choice(kinds)(depth)
        self.lets, self.locals = lets, private

    def assign(self, depth):
        target = self.access("ABV")
        if self.chance(0.1):
            target = self.guarded_target(depth)
            depth += 1
        self.write(depth, f"{target} = {self.value()}")

    def guarded_target(self, depth):
        """One that is out of bounds where the guard does not hold."""
        a, b = self.variable(), self.variable()
        index = self.random.choice([f"P[{a}] + 5", f"{a} * 4", f"{a} + {b} + 7"])
        self.write(depth, f"if {index} < {SIZE}:")
        return self.random.choice([f"V[{index}]", f"A[{self.index()}, {index}]"])

    def accumulate(self, depth):
        if self.chance(0.15):
            self.write(depth + 1, self.update(self.guarded_target(depth)))
        self.write(depth, self.update(self.access("ABV")))

    def scan(self, depth):
        row, i, step = self.index(), list(self.indices)[-1], self.random.choice([1, 1, 2])
        before, after = self.random.choice([(i, f"{i} + {step}")] * 3 + [(f"{i} + {step}", i)])
        form = self.random.choice(["{} + {}", "T.max({}, {})", "{1} * {0}"])
        self.write(depth, f"A[{row}, {after}] = " + form.format(f"A[{row}, {before}]", self.value(1, "XY")))

    def branch(self, depth):
        self.write(depth, f"if {self.condition()}:")
        self.body(depth + 1)
        if self.chance(0.4):
            self.write(depth, "else:")
            self.body(depth + 1)

    def jump(self, depth):
        self.write(depth, f"if {self.condition()}:")
        self.write(depth + 1, self.random.choice(["break", "continue"]))
        self.assign(depth)

    def let(self, depth):
        name = self.name("t")
        self.write(depth, f"{name}: T.let[T.{self.dtype}] = {self.value(1, 'ABV')}")
        self.lets.append(name)
        if self.chance(0.5):
            self.body(depth)
        self.write(depth, f"{self.access('ABV')} = {name}")

    def private(self, depth):
        name = self.name("L")
        self.write(depth, f'{name} = T.alloc_buffer((3,), "{self.dtype}", scope="local")')
        self.locals.append(name)
        if self.chance(0.8):
            self.write(depth, f"for {name}_i in range({self.random.choice([2, 3, 3, 3])}):")
            self.write(depth + 1, f"{name}[{name}_i] = T.{self.dtype}(0)")
        self.write(depth, f"{name}[0] = {self.value(1)}")
        self.body(depth)
        self.write(depth, f"{self.access('AB')} = {name}[0] + {name}[1]")

    def repeat(self, depth):
        name = self.name("W")
        self.write(depth, f'{name} = T.alloc_buffer((1,), "int32", scope="local")')
        if self.chance(0.95):
            self.write(depth, f"{name}[0] = 0")
        self.write(depth, f"while {name}[0] < P[{self.variable()}] % 4:")
        self.write(depth + 1, f"{name}[0] = {name}[0] + 1")
        self.body(depth + 1, may_jump=True)

    def block(self, depth):
        """Its axes are marked at random, so the marks are often wrong."""
        outer, inner = self.indices, {}
        guard = f"T.where({self.variable()} + {self.variable()} < 7)" if self.chance(0.25) else None
        self.write(depth, f'with T.sblock("{self.name("block")}"):')
        kept = []
        for loop, extent in outer.items():
            name, kind = self.name("v"), self.random.choice(["spatial", "spatial", "reduce"])
            self.write(depth + 1, f"{name} = T.axis.{kind}({extent}, {loop})")
            inner[name] = extent
            kept += [name] * (kind == "spatial")
        self.indices = inner
        if guard:
            self.write(depth + 1, guard)
        row, column, *_ = *kept, 0, 1
        target = self.access("ABV") if self.chance(0.2) else f"A[{row}, {column}]"
        if len(kept) < len(inner):
            self.write(depth + 1, "with T.init():")
            self.write(depth + 2, f"{target} = T.{self.dtype}({self.random.choice([0, 0, 1])})")
        self.write(depth + 1, self.update(target))
        self.indices = outer

    def extreme(self, depth):
        """Argmax or argmin, as TVM writes them."""
        row, k, x = self.variable(), f'T.Cast("{self.dtype}", {self.index()})', self.access("XY")
        beats, tie = self.random.choice("<>"), self.random.choice("<>")
        place, best = f"V[{row}]", f"B[{row}, 0]"
        stays = f"{best} {beats} {x} or {best} == {x} and {place} {tie} {k}"
        self.write(depth, f"{place} = T.Select({stays}, {place}, {k})")
        self.write(depth, f"{best} = T.Select({best} {beats} {x}, {best}, {x})")
