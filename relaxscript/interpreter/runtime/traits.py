"""What is known of some builtins without running them. A host function of the same name has none of it."""

from relaxscript.analysis.aliases import NO_EFFECTS, Summary, Writer

RESHAPE = "vm.builtin.reshape"
# It stores sizes in a heap, which is its second argument. Without a heap, it only checks them.
MATCH_SHAPE = "vm.builtin.match_shape"
# Builtins whose results depend only on the abstract values of their arguments.
READ_ONLY_TYPES = frozenset(
    f"vm.builtin.{name}" for name in ("check_shape_info", "check_tensor_info", "check_tuple_info", "shape_of")
)
# How many tensors each takes, after the cache, the layer and the scale.
_ATTENTION = {
    "attention_with_fused_qkv": 2,
    "attention_with_shared_kv": 4,
    "self_attention": 5,
    "cross_attention": 3,
}
# What compiled functions pass their tensors to. The writes of other builtins are not known.
SUMMARIES = {
    **dict.fromkeys(READ_ONLY_TYPES, NO_EFFECTS),
    MATCH_SHAPE: Summary({1: Writer.HOST}, frozenset(), Writer.HOST),
    **{
        f"vm.builtin.{name}": NO_EFFECTS._replace(returns=frozenset([0]))
        for name in ("copy", "ensure_zero_offset", "reshape", "to_device", "tuple_getitem")
    },
    # A cache's kernels may write to any tensor that they are given, and reach no other, such as a weight.
    **{
        f"vm.builtin.attention_kv_cache_{name}": Summary(
            {0: Writer.PURE_HOST, **dict.fromkeys(range(3, 3 + tensors), Writer.HOST)},
            frozenset(),
            Writer.HOST,
        )
        for name, tensors in _ATTENTION.items()
    },
}
