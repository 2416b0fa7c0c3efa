"""One measurement in a fresh process, of ours or of the peers: `worker.py JOB TOOL FILE SECONDS`.

Imports are inside the functions, since each interpreter has only its own tools.
"""

import json
import sys
from pathlib import Path

from timing import call_times, timed

WARM_UP = '@R.function\ndef main(x: R.Tensor((2,), "float32")):\n    return R.add(x, x)\n'


def _text_tools(tool):
    if tool == "tvm":
        import tvm.relax

        return tvm.script.from_source, lambda m: m.script(show_meta=True), tvm.ir.assert_structural_equal
    import relaxscript as rx

    return rx.parse, rx.Module.script, rx.assert_structural_equal


def _round_trip(tool, source):
    read, write, compare = _text_tools(tool)
    reading, module = timed(read, source)
    printing, printed = timed(write, module)
    rereading, again = timed(read, printed)
    comparing, _ = timed(compare, module, again)
    whole = reading + printing + rereading + comparing
    return {"read": reading, "print": printing, "compare": comparing, "round trip": whole}


def check(tool, path, seconds):
    return _round_trip(tool, path.read_text("utf-8"))


def text(tool, path, seconds):
    _round_trip(tool, WARM_UP)
    return check(tool, path, seconds)


def _load_ours(path, inputs):
    import relaxscript as rx

    main = rx.Interpreter(rx.load(path))["main"]
    return lambda: main(*inputs)


def _load_bound(path, inputs):
    """Every input but the first is bound, as ONNX Runtime has them for constants."""
    import relaxscript as rx

    module = rx.load(path)
    weights = {param.name: value for param, value in zip(module["main"].params[1:], inputs[1:], strict=True)}
    main = rx.Interpreter(module)["main"].bind(**weights)
    return lambda: main(inputs[0])


def _load_tvm(path, inputs):
    import tvm.relax

    module = tvm.relax.transform.DecomposeOpsForInference()(tvm.script.from_source(path.read_text("utf-8")))
    target = tvm.target.Target({"kind": "llvm", "mcpu": tvm.target.codegen.llvm_get_system_cpu()})
    main = tvm.relax.VirtualMachine(tvm.compile(module, target), tvm.cpu())["main"]
    tensors = list(map(tvm.runtime.tensor, inputs))
    return lambda: main(*tensors)


def _load_onnxruntime(path, inputs):
    """Every input but the first is a constant, which it may fold and pack."""
    import numpy as np
    import onnxruntime
    from onnx import helper, numpy_helper

    graph = json.loads(path.with_suffix(".json").read_text("utf-8"))
    data, *weights = graph["inputs"]
    constants = dict(zip(weights, inputs[1:], strict=True))
    constants |= {name: np.array(value, dtype) for name, (value, dtype) in graph["constants"].items()}
    proto = helper.make_graph(
        [helper.make_node(op, sources, [target], **attrs) for op, sources, target, attrs in graph["nodes"]],
        path.stem,
        [
            helper.make_tensor_value_info(
                data, helper.np_dtype_to_tensor_dtype(inputs[0].dtype), inputs[0].shape
            )
        ],
        [helper.make_empty_tensor_value_info(graph["output"])],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    model = helper.make_model(proto, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)
    onnxruntime.set_default_logger_severity(3)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return lambda: session.run(None, {data: inputs[0]})


def model(tool, path, seconds):
    """Leaves the first output beside the model, to be compared with the other tools'."""
    import numpy as np

    inputs = list(np.load(path.with_suffix(".npz")).values())
    load = {"ours": _load_ours, "bound": _load_bound, "tvm": _load_tvm, "onnxruntime": _load_onnxruntime}[
        tool
    ]
    loading, call = timed(load, path, inputs)
    first, outputs = timed(call)
    np.save(path.with_suffix(f".{tool}.npy"), outputs[0].numpy() if tool == "tvm" else outputs[0])
    calls = call_times(call, seconds)
    return {"first result": loading + first, "per call": min(calls), "mean call": sum(calls) / len(calls)}


def dump(tool, path, seconds):
    """Compiles for CUDA, and leaves a dump of each pass in the folder `dumps` beside the model."""
    import tvm.relax
    from tvm.ir.instrument import DumpIR

    module = tvm.script.from_source(path.read_text("utf-8"))
    target = tvm.target.Target("nvidia/nvidia-a100", host="llvm")
    pipeline = tvm.relax.get_default_pipeline(target)
    with tvm.transform.PassContext(instruments=[DumpIR(str(path.with_name("dumps")), refresh=True)]):
        return {"compile": timed(lambda: tvm.compile(module, target, relax_pipeline=pipeline))[0]}


def op(tool, path, seconds):
    import op_cases

    return op_cases.measure(str(path), seconds)


if __name__ == "__main__":
    job, tool, path, seconds = sys.argv[1:]
    run = {"check": check, "text": text, "model": model, "dump": dump, "op": op}[job]
    print(json.dumps(run(tool, Path(path), float(seconds))))
