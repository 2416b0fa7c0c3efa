"""Runs a kernel one statement at a time on Python numbers: the reference for vectorised execution."""

import operator

import numpy as np

from relaxscript.ir import FloatImm, IntImm, PrimOp, tir


class Undefined(Exception):
    """The kernel does what C leaves undefined."""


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


def _position(node, env):
    index = tuple(evaluate(i, env) for i in node.indices)
    if not all(0 <= i < n for i, n in zip(index, env[node.buffer].shape, strict=True)):
        raise Undefined
    return index


def evaluate(expr, env):
    if isinstance(expr, IntImm | FloatImm):
        return expr.value
    if isinstance(expr, tir.Load):
        return env[expr.buffer][_position(expr, env)].item()
    if not isinstance(expr, PrimOp):
        return env[expr]
    first = evaluate(expr.args[0], env)
    match expr.op:
        case "if_then_else" | "Select":
            return evaluate(expr.args[1 if first else 2], env)
        case "and":
            return first and evaluate(expr.args[1], env)
        case "or":
            return first or evaluate(expr.args[1], env)
        case "not":
            return not first
        case "Cast":
            return _as(first, expr.dtype)
    try:
        return _as(_BINARY[expr.op](first, evaluate(expr.args[1], env)), expr.dtype)
    except ZeroDivisionError:
        raise Undefined from None


def _iterate(values, var, body, env):
    for env[var] in values:
        try:
            execute(body, env)
        except _Jump as jump:
            if jump.args == ("break",):
                break


def execute(body, env):
    for node in body:
        match node:
            case tir.Store():
                value = evaluate(node.value, env)
                env[node.buffer][_position(node, env)] = value
            case tir.For():
                start = evaluate(node.start, env)
                _iterate(range(start, start + evaluate(node.extent, env)), node.var, node.body, env)
            case tir.While():
                holds = iter(lambda node=node: bool(evaluate(node.condition, env)), False)
                _iterate(holds, None, node.body, env)
            case tir.Jump():
                raise _Jump(node.kind)
            case tir.If():
                execute(node.then if evaluate(node.condition, env) else node.otherwise, env)
            case tir.Let() | tir.Axis():
                env[node.var] = evaluate(node.value, env)
            case tir.Allocate():
                shape = [evaluate(size, env) for size in node.buffer.shape]
                env[node.buffer] = np.zeros(shape, node.buffer.dtype)
            case tir.Block():
                if node.where is None or evaluate(node.where, env):
                    execute(node.axes + node.allocations, env)
                    if all(env[axis.var] == 0 for axis in node.axes if axis.kind == "reduce"):
                        execute(node.init or (), env)
                    execute(node.body, env)
            case _:
                raise NotImplementedError(type(node))


def run_in_order(kernel, *args):
    execute(kernel.body, dict(zip(kernel.params, args, strict=True)))
