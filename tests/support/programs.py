"""Random well-typed programs, as people type them, with inputs to run them on.

Every operand has an actual shape, of which its annotation tells all, some or nothing. A dimension
variable's name ends in its actual value, so `n3 * 2` is 6.
"""

import math
import re
from typing import NamedTuple

import support.layer_recipes  # noqa: F401
from support.choices import AWKWARD_INTEGERS, DTYPES, Choices, Text, arguments, written
from support.loop_nests import RANKS, SIZE, Nests
from support.recipes import RECIPES

import relaxscript as rx
from relaxscript.ir.arith import dims

# How much the annotations tell: numbers; also variables and sums of them; also only a rank, or nothing.
STYLES = ("static", "symbolic", "vague")
OPS = sorted(RECIPES)
RUNNABLE = [op for op in OPS if not op.startswith("ccl.")]
_LARGEST = 2000


class Program(NamedTuple):
    text: str
    inputs: list


class Tensor(Text):
    """An operand's text, with its actual shape and dtype."""

    def __new__(cls, text, shape, dtype):
        self = super().__new__(cls, text)
        self.shape, self.rank, self.dtype = tuple(shape), len(shape), dtype
        return self


def actual(dim):
    """The value of a dimension when the program runs."""
    variables = rx.ShapeType([dim]).variables
    return dims.evaluate(dim, {var: int(var.name[1:]) for var in variables})


def declarations(text):
    return "".join(f'{n} = TypeVar("{n}")\n' for n in sorted(set(re.findall(r"\b[nm]\d+\b", text))))


def indented(lines):
    return [f"    {line}" for line in lines]


class Scope(Choices):
    """One function while it is written. It takes a new parameter whenever it lacks an operand."""

    def __init__(self, random, style, awkward=False):
        super().__init__(random, awkward)
        self.style = style
        self.params, self.inputs = {}, []
        self.prelude, self.casts = [], {}
        # What is visible: the type of each bound variable, the tensors of known shape, and the dimensions.
        self.types, self.tensors, self.symbols = {}, [], []
        self.lines, self.count, self.pure = [], 0, True

    def name(self, prefix):
        self.count += 1
        return f"{prefix}{self.count}"

    def dim(self, size):
        """A dimension of this value, from the variables that are defined."""
        if not self.symbols or self.chance(0.3):
            return size
        if alike := [symbol for symbol in self.symbols if int(symbol[1:]) == size]:
            return Text(self.pick(*alike))
        symbol = self.pick(*self.symbols)
        value = int(symbol[1:])
        if value and size > value and size % value == 0:
            return Text(f"{symbol} * {size // value}")
        if size and value // 2 == size:
            return Text(f"{symbol} // 2")
        return Text(f"{symbol} + {size - value}") if size > value and self.chance(0.5) else size

    def _declared_dim(self, size):
        # Broadcasting and squeezing decide by the type, so a 1 is spelled out.
        if self.style == "static" or size == 1 or self.chance(0.25):
            return size
        if self.chance(0.15):
            dim = self.dim(size)
            return str(dim) if isinstance(dim, Text) and " " in dim else dim
        symbol = f"{'m' if self.style == 'vague' and self.chance(0.2) else 'n'}{size}"
        self.symbols += [symbol] * (symbol not in self.symbols)
        return Text(symbol)

    def _declare(self, prefix, annotation, value):
        name = self.name(prefix)
        self.params[name] = annotation
        self.inputs.append(value)
        return Text(name)

    def shape(self, sizes):
        """A shape as an operand: spelled out, or a parameter."""
        if self.style != "vague" or self.chance(0.6):
            return Text(f"R.shape({written(list(map(self.dim, sizes)))})")
        return self._shape_parameter(sizes)

    def _shape_parameter(self, sizes):
        known = written(list(map(self._declared_dim, sizes))) if sizes and self.chance(0.4) else None
        return self._declare("s", f"R.Shape({known or f'ndim={len(sizes)}'})", tuple(sizes))

    def parameter(self, array):
        shape, dtype = array.shape, array.dtype.name
        told = (
            self.pick("dims", "dims", "rank", "variable", "dtype", "shape") if self.style == "vague" else ""
        )
        if told in ("rank", "dtype"):
            annotation = arguments(dtype=dtype, ndim=len(shape) if told == "rank" else None)
        elif told == "variable":
            # TVM reads a shape variable in a type only after the signature.
            ty, name = f"R.Tensor({arguments(self._shape_parameter(shape), dtype)})", self.name("x")
            self.prelude.append(f"{name} = R.match_cast({self._declare('x', 'R.Tensor', array)}, {ty})")
            self.casts[name] = ty
            return Tensor(name, shape, dtype)
        else:
            annotation = arguments(tuple(map(self._declared_dim, shape)), *[dtype] * (told != "shape"))
        return Tensor(self._declare("x", f"R.Tensor({annotation})", array), shape, dtype)

    def constant(self, shape, dtype, within=None):
        return Tensor(f"R.const({arguments(self.array(shape, dtype, within).tolist(), dtype)})", shape, dtype)

    def tensor(self, shape, dtype, within=None):
        """An operand of this actual shape and dtype, whose values are `within` a range if that is given."""
        shape = tuple(shape)
        alike = [x for x in self.tensors if (x.shape, x.dtype) == (shape, dtype) and not within]
        if alike and self.chance(0.6):
            return self.pick(*alike)
        if 0 < math.prod(shape) < 100 and self.chance(0.1):
            return self.constant(shape, dtype, within)
        return self.parameter(self.array(shape, dtype, within))

    def any(self, low=0, high=4, dtypes=DTYPES, least=0):
        """An operand of a rank from `low` to `high`, with no size below `least`."""
        suitable = [
            x
            for x in self.tensors
            if low <= x.rank <= high and x.dtype in dtypes and all(size >= least for size in x.shape)
        ]
        if suitable and self.chance(0.8):
            return self.pick(*reversed(suitable))
        return self.tensor(self.sizes(low, high, least), self.pick(*dtypes))

    def call(self, op=None):
        op = op or self.pick(*RUNNABLE)
        return f"R.{op}({RECIPES[op](self, op)})"

    def _type_of(self, value):
        """What the checker makes of a value here, or None if the annotations tell too little for it."""
        params = ", ".join(f"{name}: {ty}" for name, ty in (self.params | self.casts | self.types).items())
        text = f"@R.function(pure=False)\ndef probe({params}):\n    result = {value}\n    return result\n"
        try:
            *_, binding = rx.parse(declarations(text) + text)["probe"].body.bindings
        except rx.Error:
            if self.style == "static":
                raise
            return None
        return binding.var.ty

    def bind(self, value, ty=None):
        """Write `name = value`, and then take its parts if it is a tuple."""
        ty = ty or self._type_of(value)
        if ty is None:
            return None
        name = self.name("v")
        self.lines.append(f"{name} = {value}")
        self.types[name] = ty
        if isinstance(ty, rx.TupleType) and ty.fields:
            index = self.between(0, len(ty.fields) - 1)
            self.bind(f"{name}[{index}]", ty.fields[index])
        elif isinstance(ty, rx.TensorType) and ty.dims is not None and ty.dtype:
            shape = list(map(actual, ty.dims))
            # Of these, the type gives only a bound.
            if math.prod(shape) <= _LARGEST and min(shape, default=0) >= 0 and not self._is_bound(value):
                self.tensors.append(Tensor(name, shape, ty.dtype))
        return name

    def _is_bound(self, value):
        return "all_class" in value or "all_class" in self.lines[-2:][0]

    def nested(self, write):
        """The lines that `write` adds, whose variables are not visible afterwards, and what it returns."""
        outer = self.lines, self.types, self.tensors
        self.lines, self.types, self.tensors = [], dict(self.types), list(self.tensors)
        result, lines = write(), self.lines
        self.lines, self.types, self.tensors = outer
        return indented(lines), result

    def calls(self):
        for _ in range(self.between(1, 3)):
            self.bind(self.call())

    def dataflow(self):
        def write():
            before = set(self.types)
            self.calls()
            outputs = [name for name in self.types if name not in before][-self.between(1, 2) :]
            kept = [x for x in self.tensors if x in outputs]
            return {name: self.types[name] for name in outputs}, kept

        lines, (outputs, kept) = self.nested(write)
        if outputs:
            self.lines += ["with R.dataflow():", *lines, f"    R.output({', '.join(outputs)})"]
            self.types |= outputs
            self.tensors += kept

    def branch(self):
        name, condition = self.name("v"), self.tensor((), "bool")

        def write():
            self.pick(self.calls, self.calls, self.dataflow, self.branch)()
            x = self.any()
            self.lines.append(f"{name} = {self.pick(x, f'R.zeros_like({x})')}")

        self.lines += [f"if {condition}:", *self.nested(write)[0], "else:", *self.nested(write)[0]]
        self.types[name] = "R.Any"

    def local_function(self):
        name, x = self.name("f"), self.any()

        def write():
            self.calls()
            self.lines.append(f"return (inner, {self.any()})")

        signature = f'def {name}(inner: R.Tensor(dtype="{x.dtype}", ndim={x.rank})):'
        argument = f'R.match_cast({x}, R.Tensor(dtype="{x.dtype}", ndim={x.rank}))'
        self.lines += ["@R.function", signature, *self.nested(write)[0]]
        self.bind(f"{name}({self.bind(argument)})", rx.AnyType())

    def match_cast(self):
        x = self.any()
        self.bind(f"R.match_cast({x}, R.Tensor({arguments(tuple(map(self.dim, x.shape)), x.dtype)}))")

    def fresh_dimensions(self):
        """Name the sizes of a result that depend on its values."""
        found, size = self.bind(f"R.nonzero({self.any(1)})"), self.name("k")
        self.lines.append(f"{size} = T.int64()")
        self.bind(f'R.match_cast({found}, R.Tensor(({size}_rank, {size}), "int64"))', rx.AnyType())
        self.lines.insert(-1, f"{size}_rank = T.int64()")

    def leaves(self):
        number = self.pick(*AWKWARD_INTEGERS) if self.awkward else 3
        options = (
            lambda: self.any(),
            lambda: self.constant(self.sizes(0, 3, 1), self.pick(*DTYPES)),
            lambda: self.shape(self.sizes(1)),
            lambda: Text(f"R.prim_value({self.pick(number, self.dim(4))})"),
            lambda: Text(f"R.prim_value({written(self.real(1.5))})"),
            lambda: Text(f"R.str({written(self.string())})"),
            lambda: (self.any(), (self.any(),)),
        )
        self.bind(written(tuple(self.pick(*options)() for _ in range(self.between(1, 3)))))

    def effect(self):
        self.pure = False
        self.lines.append(f'R.assert_op(R.const(True, "bool"), format={written(self.string())})')

    def attributes(self):
        values = self.string(), self.real(0.5), self.pick(*AWKWARD_INTEGERS), True, [1, self.string()]
        return written({f"key {self.string()}": self.pick(*values) for _ in range(self.between(1, 2))})

    def definition(self, name, result, private=False):
        flags = arguments(pure=self.pure and None, private=private or None)
        params = ", ".join(f"{param}: {ty}" for param, ty in self.params.items())
        body = indented([*self.prelude, *self.lines, f"return {result}"])
        return [f"@R.function({flags})" if flags else "@R.function", f"def {name}({params}):", *body]


def _module(lines, inputs):
    text = "\n".join(["@I.ir_module", "class Module:", *indented(lines), ""])
    return Program(declarations(text) + text, inputs)


def single_call(random, op, style, awkward=False):
    """A module that makes one call. It is valid if its style is static, and may be refused otherwise."""
    g = Scope(random, style, awkward)
    g.lines.append(f"result = {g.call(op)}")
    return _module(g.definition("main", "result"), g.inputs)


def module(random, awkward=False):
    """A well-typed module, whose `main` returns every value that is visible at its end."""
    g = Scope(random, Choices(random, awkward).pick(*STYLES), awkward)
    others = []

    def function_call():
        callee = Scope(random, g.pick("static", "symbolic"), awkward)
        callee.calls()
        name = g.name("g")
        others.extend(callee.definition(name, ", ".join(callee.types) or "()", g.flag()))
        exact = [g._declare("x", f'R.Tensor({x.shape}, "{x.dtype}")', x) for x in callee.inputs]
        g.bind(f"Module.{name}({', '.join(exact)})", rx.AnyType())

    if g.chance(0.3):
        g.prelude.append(f"R.func_attr({g.attributes()})")
    steps = [g.calls, g.calls, g.dataflow, g.dataflow, g.branch, g.local_function, function_call]
    steps += [g.match_cast, g.fresh_dimensions, g.leaves, g.effect]
    for _ in range(g.between(1, 4)):
        g.pick(*steps)()
    header = [f"I.module_attrs({g.attributes()})"] if g.chance(0.2) else []
    return _module([*header, *others, *g.definition("main", written(tuple(map(Text, g.types))))], g.inputs)


def _filled(allocation):
    indent, name, shape, dtype = allocation.groups()
    indices = ", ".join(f"{name}_{axis}" for axis, _ in enumerate(re.findall(r"\d+", shape)))
    loop = f"for {indices} in T.grid({shape.rstrip(',')}):"
    return f"{allocation[0]}\n{indent}{loop}\n{indent}    {name}[{indices}] = T.{dtype}(0)"


def loop_nest(random):
    """A module whose `main` runs a random kernel, which works in place on its first three arguments."""
    nests, g = Nests(random.randint(0, 2**30)), Scope(random, "static")
    args = [g.parameter(g.array((SIZE,) * rank, "int8").astype(nests.dtype)) for rank in RANKS.values()]
    args.append(g.parameter(g.array((SIZE,), "int32", (0, SIZE))))
    copies = [Text(g.bind(f"R.add({x}, {x})")) for x in args[:3]]
    outputs = [Text(g.params[x]) for x in args[:3]]
    call = arguments(Text("Module.kernel"), (*copies, *args[3:]), [0, 1, 2], outputs)
    g.lines.append(f"result = R.call_tir_inplace({call})")
    # We fill new buffers with zeros, and TVM leaves them as they are.
    text = re.sub(r'( +)(\w+) = T\.alloc_buffer\(\(([\d, ]+)\), "(\w+)".*', _filled, nests.kernel())
    kernel = text.replace("def main(", "def kernel(").splitlines()
    return _module([*kernel, *g.definition("main", "result")], g.inputs)
