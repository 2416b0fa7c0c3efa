"""Names of TVM's Python API that code around scripts often uses, and that TVM 0.27 no longer has."""

_SCHEDULING = "Schedule ScheduleError ScheduleState TensorIntrin MatchBufferRegion schedule tensor_intrin"
_TYPES = ("Tensor", "Shape", "Tuple", "Func", "")
_MOVED = {
    "tvm.tir": "tvm.tirx",
    **{f"tvm.tir.{name}": f"tvm.s_tir.{name}" for name in _SCHEDULING.split()},
    **{f"tvm.tirx.{name}": f"tvm.s_tir.{name}" for name in ("SBlock", "SBlockRealize", "TensorIntrin")},
    **{f"tvm.{dialect}.SizeVar": "tvm.tirx.Var" for dialect in ("tir", "tirx")},
    **{f"tvm.{dialect}.PrimExpr": "tvm.ir.Expr" for dialect in ("tir", "tirx", "ir")},
    **{f"tvm.{dialect}.Call": "tvm.ir.Call" for dialect in ("tir", "tirx")},
    **{f"tvm.{dialect}.StringImm": "tvm.ir.StringImm" for dialect in ("tir", "tirx", "relax")},
    **{f"tvm.relax.{kind}StructInfo": f"tvm.relax.{kind}Type" for kind in _TYPES},
    "tvm.relax.ObjectStructInfo": "tvm.relax.AnyType", "tvm.relax.PrimStructInfo": "tvm.ir.PrimType",
    "tvm.relax.PrimValue": "tvm.relax.prim_value", "tvm.relax.Constant": "tvm.ir.GenericConst",
    "tvm.relax.vm.build": "tvm.compile", "tvm.ir.RelaxExpr": "tvm.ir.Expr",
    "tvm.ir.VDevice": "tvm.relax.VDevice",
    "tvm.meta_schedule": "tvm.s_tir.meta_schedule", "tvm.dlight": "tvm.s_tir.dlight", "tvm.arith": "tvm.sym",
    "tvm.nd": "tvm.runtime", "tvm.nd.array": "tvm.runtime.tensor", "tvm.nd.NDArray": "tvm.runtime.Tensor",
    "tvm.register_func": "tvm.register_global_func",
}  # fmt: skip
_REMOVED = {
    "tvm.relay", "tvm.autotvm", "tvm.auto_scheduler", "tvm.lower", "tvm.te.create_schedule",
    *(f"tvm.{dialect}.{name}" for dialect in ("tir", "tirx") for name in ("stmt_functor", "generic")),
}  # fmt: skip


def advice(path: str) -> str | None:
    """What became of a dotted name such as "tvm.tir.Schedule", if it is known to be gone."""
    while path.startswith("tvm."):
        if path in _MOVED:
            return f"`{path}` is now `{_MOVED[path]}`"
        if path in _REMOVED:
            return f"`{path}` is gone from TVM 0.27"
        path = path.rpartition(".")[0]
    return None
