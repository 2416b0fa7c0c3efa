"""A model as plain lists of ONNX nodes, from which the peers' interpreter builds the real thing."""

import relaxscript as rx
from relaxscript.ir import Call, Constant, GetItem, Tuple
from relaxscript.ir.arith import dims

_SAME = {"add": "Add", "multiply": "Mul", "nn.gelu": "Gelu", "nn.relu": "Relu"}
_ELEMENT_TYPES = {"float32": 1, "int8": 3}


class _Graph:
    def __init__(self, known):
        self.known, self.nodes, self.constants = known, [], {}

    def node(self, op, *sources, **attrs):
        self.nodes.append((op, sources, f"n{len(self.nodes)}", attrs))
        return self.nodes[-1][2]

    def constant(self, value, dtype="int64"):
        self.constants[name := f"c{len(self.constants)}"] = value, dtype
        return name

    def reordered(self, x, source, target):
        """ONNX has only channels first, and its optimiser cancels the transposes in between."""
        return x if source == target else self.node("Transpose", x, perm=list(map(source.index, target)))

    def spatial(self, op, layout, x, *rest, **attrs):
        return self.reordered(
            self.node(op, self.reordered(x, layout, "NCHW"), *rest, **attrs), "NCHW", layout
        )

    def call(self, call, x, *rest):
        a, node, dtype = call.attributes, self.node, call.args[0].ty.dtype
        match call.op.name:
            case "nn.conv2d":
                weight = self.reordered(rest[0], a["kernel_layout"], "OIHW")
                window = {"strides": a["strides"], "pads": a["padding"], "group": a["groups"]}
                return self.spatial("Conv", a["data_layout"], x, weight, **window)
            case "nn.max_pool2d":
                window = {"strides": a["strides"], "pads": a["padding"], "kernel_shape": a["pool_size"]}
                return self.spatial("MaxPool", a["layout"], x, **window)
            case "nn.batch_norm":
                layout = "NCHW" if a["axis"] == 1 else "NHWC"
                return [self.spatial("BatchNormalization", layout, x, *rest, epsilon=a["epsilon"])]
            case "nn.layer_norm":
                return node("LayerNormalization", x, *rest, epsilon=a["epsilon"])
            case "nn.softmax":
                return node("Softmax", x, axis=a["axis"])
            case "matmul":
                return node("MatMulInteger" if dtype == "int8" else "MatMul", x, *rest)
            case "mean":
                return node("ReduceMean", x, self.constant(a["axis"]), keepdims=int(a["keepdims"]))
            case "permute_dims":
                return node("Transpose", x, perm=a["axes"] or (1, 0))
            case "reshape" | "broadcast_to" as name:
                shape = self.constant([dims.substitute(size, self.known) for size in call.ty.shape])
                return node("Reshape" if name == "reshape" else "Expand", x, shape)
            case "clip":
                return node("Clip", x, *(self.constant(bound.value, dtype) for bound in call.args[1:]))
            case "astype":
                return node("Cast", x, to=_ELEMENT_TYPES[a["dtype"]])
            case "zeros_like":
                return node("ConstantOfShape", node("Shape", x))
            case name:
                return node(_SAME[name], x, *rest)


def describe(function, known):
    """`known` has the sizes of the symbolic dimensions."""
    graph, names = _Graph(known), {param: param.name for param in function.params}

    def value(expr):
        if isinstance(expr, Call):
            return graph.call(expr, *map(value, expr.args))
        if isinstance(expr, Tuple):
            return list(map(value, expr.fields))
        if isinstance(expr, GetItem):
            return value(expr.source)[expr.index]
        if isinstance(expr, Constant):
            return graph.constant(expr.numpy().tolist(), expr.ty.dtype)
        return names[expr] if isinstance(expr, rx.Var) else None

    inputs = list(names.values())
    for binding in function.body.bindings:
        names[binding.var] = value(binding.value)
    output = value(function.body.result)[0]
    return {"inputs": inputs, "constants": graph.constants, "nodes": graph.nodes, "output": output}
