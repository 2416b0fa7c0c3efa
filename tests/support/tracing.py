"""Exports a Python function of tensors, and runs it."""

import relaxscript as rx
from relaxscript import nn


def export(function, *specs):
    """The module of `function`, whose inputs are called a, b and c, and what it returned when traced."""
    traced = []

    class Model(nn.Module):
        def forward(self, **inputs):
            traced.append(function(*inputs.values()))
            return traced[0]

    module, _ = Model().export({"forward": dict(zip("abc", specs, strict=False))})
    return module, traced[0]


def evaluate(function, *arrays, orders=(None, None, None)):
    """What the exported function gives once printed and read again, and the traced result."""
    specs = [nn.spec.Tensor(a.shape, a.dtype.name, order) for a, order in zip(arrays, orders, strict=False)]
    module, traced = export(function, *specs)
    parsed = rx.parse(module.script())
    rx.assert_structural_equal(parsed, module)
    return rx.run(parsed, "forward", *arrays), traced


def spec(*shape, dtype="float32", order=None):
    return nn.spec.Tensor(shape, dtype, order)
