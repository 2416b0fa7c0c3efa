"""The programs that are timed: those in models/, and others that are built here."""

import math
from functools import partial
from pathlib import Path

import relaxscript as rx
from relaxscript import nn, op
from relaxscript.ir import GetItem

SHIPPED = Path(__file__).parent / "models"
# Expansion, filters, repeats and stride of each stage of MobileNetV2.
_MOBILENET = (
    *((1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2)),
    *((6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1)),
)


class _Net:
    """Layers whose weights are parameters. `emit` binds a call, or only types it."""

    def __init__(self, emit, params, dtype, layout):
        self.emit, self.params, self.dtype, self.layout = emit, params, dtype, layout
        self.used = 0

    def parameter(self, *shape, dtype=None):
        if self.used == len(self.params):
            self.params.append(
                rx.Var(f"w{self.used}" if self.used else "x", rx.TensorType(shape, dtype or self.dtype))
            )
        self.used += 1
        return self.params[self.used - 1]

    def image(self, batch, size):
        return self.parameter(*({"N": batch, "C": 3}.get(axis, size) for axis in self.layout))

    def channels(self, x):
        return x.ty.shape[self.layout.index("C")]

    def conv(self, x, filters, size, stride=1, groups=1):
        """With batch normalisation."""
        kernel = "OIHW" if self.layout == "NCHW" else "HWIO"
        sizes = {"O": filters, "I": self.channels(x) // groups}
        weight = self.parameter(*(sizes.get(axis, size) for axis in kernel))
        x = op.nn.conv2d(
            x, weight, stride, size // 2, groups=groups, data_layout=self.layout, kernel_layout=kernel
        )
        statistics = [self.parameter(filters) for _ in range(4)]
        normalised = self.emit(op.nn.batch_norm(x, *statistics, axis=self.layout.index("C"), training=False))
        return self.emit(GetItem(normalised, 0))

    def classes(self, x):
        return self.linear(self.emit(op.mean(x, [self.layout.index(axis) for axis in "HW"])), 1000)

    def linear(self, x, features):
        product = op.matmul(x, op.permute_dims(self.parameter(features, x.ty.shape[-1])))
        return self.emit(op.add(product, self.parameter(features)))

    def norm(self, x):
        return self.emit(op.nn.layer_norm(x, *(self.parameter(x.ty.shape[-1]) for _ in range(2)), [-1]))


def _script(forward, *sizes, dtype="float32", layout="NCHW"):
    """A signature comes before its body, so a first pass only collects the parameters."""
    builder, params = rx.BlockBuilder(), []
    forward(_Net(lambda call: rx.Var("value", builder.normalize(call).ty), params, dtype, layout), *sizes)
    with builder.function("main", params):
        with builder.dataflow():
            result = builder.emit_output((forward(_Net(builder.emit, params, dtype, layout), *sizes),))
        builder.emit_func_output(result)
    return builder.get().script()


def _mobilenet(net, batch, size):
    def relu6(x):
        return net.emit(op.clip(x, 0.0, 6.0))

    x = relu6(net.conv(net.image(batch, size), 32, 3, 2))
    for expansion, filters, repeats, stride in _MOBILENET:
        for index in range(repeats):
            wide = net.channels(x) * expansion
            y = relu6(net.conv(x, wide, 1)) if expansion > 1 else x
            y = net.conv(relu6(net.conv(y, wide, 3, 1 if index else stride, wide)), filters, 1)
            x = net.emit(op.add(x, y)) if index else y
    return net.classes(relu6(net.conv(x, 1280, 1)))


def _resnet(net, batch, size):
    x = op.nn.relu(net.conv(net.image(batch, size), 64, 7, 2))
    x = net.emit(op.nn.max_pool2d(x, 3, 2, padding=1, layout=net.layout))
    for filters in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = filters // net.channels(x)
        y = net.conv(net.emit(op.nn.relu(net.conv(x, filters, 3, stride))), filters, 3)
        x = net.emit(op.nn.relu(op.add(y, x if stride == 1 else net.conv(x, filters, 1, stride))))
    return net.classes(x)


def _transformer(net, batch, length, width, heads, layers):
    def split(x, order):
        return op.permute_dims(
            op.reshape(net.linear(x, width), (batch, length, heads, width // heads)), order
        )

    x, scale = net.parameter(batch, length, width), rx.const(math.sqrt(heads / width), net.dtype)
    for _ in range(layers):
        scores = op.multiply(op.matmul(split(x, (0, 2, 1, 3)), split(x, (0, 2, 3, 1))), scale)
        mixed = op.permute_dims(op.matmul(op.nn.softmax(scores), split(x, (0, 2, 1, 3))), (0, 2, 1, 3))
        x = net.norm(net.emit(op.add(x, net.linear(net.emit(op.reshape(mixed, x.ty.shape)), width))))
        x = net.norm(net.emit(op.add(x, net.linear(net.emit(op.nn.gelu(net.linear(x, 4 * width))), width))))
    return x


def _quantised(net, batch, width, layers):
    x = net.parameter(batch, width)
    for _ in range(layers):
        sums = op.astype(op.matmul(x, net.parameter(width, width), out_dtype="int32"), "float32")
        scaled = op.multiply(sums, rx.const(0.375 / width, "float32"))
        x = net.emit(op.astype(op.clip(scaled, 0.0, 127.0), "int8"))
    return x


def _chain(net, bindings):
    x, y = net.parameter(4, 8), net.parameter(8)
    for index in range(bindings - 1):
        x = net.emit(op.tanh(x) if index % 3 == 2 else (op.add, op.multiply)[index % 3](x, y))
    return x


class _Perceptron(nn.Module):
    def __init__(self, layers):
        self.layers = nn.ModuleList([nn.Linear(32, 32) for _ in range(layers)])

    def forward(self, x):
        for layer in self.layers:
            x = nn.relu(layer(x))
        return x


def exported(layers):
    return _Perceptron(layers).export({"forward": {"x": nn.spec.Tensor([4, 32], "float32")}})


def shipped(name):
    return (SHIPPED / f"{name}.rx").read_text("utf-8")


chain = partial(_script, _chain)
small = partial(_script, _transformer, 1, 4, 32, 4, 1)
large = partial(_script, _transformer, 1, 4, 32, 4, 100)
_SHIPPED = {path.stem: partial(shipped, path.stem) for path in sorted(SHIPPED.glob("*.rx"))}

# Each gives a script. In those that run, `main` takes the data first and returns a tuple.
TEXTS = {"small": small, **_SHIPPED, "large": large}
MODELS = {
    **_SHIPPED,
    "resnet18_nhwc": partial(_script, _resnet, 1, 224, layout="NHWC"),
    "resnet18_16x64x64": partial(_script, _resnet, 16, 64),
    "mobilenet": partial(_script, _mobilenet, 1, 224),
    "mobilenet_nhwc": partial(_script, _mobilenet, 1, 224, layout="NHWC"),
    "mobilenet_8x96x96": partial(_script, _mobilenet, 8, 96),
    "transformer_8x64": partial(_script, _transformer, 8, 64, 256, 4, 4),
    "transformer_one_token": partial(_script, _transformer, 1, 1, 768, 12, 4),
    "transformer_symbolic": partial(_script, _transformer, 1, rx.SymVar("n"), 256, 4, 4),
    "transformer_float16": partial(_script, _transformer, 1, 128, 256, 4, 4, dtype="float16"),
    "dense_int8": partial(_script, _quantised, 64, 1024, 4, dtype="int8"),
}
SYMBOLIC_LENGTH = 384
