"""What is known of some builtins without running them. A host function of the same name has none of it."""

from relaxscript.analysis.aliases import NO_EFFECTS, Summary, Writer

RESHAPE = "vm.builtin.reshape"
# It keeps sizes in a heap, its second argument. Without one it only checks them.
MATCH_SHAPE = "vm.builtin.match_shape"
# The abstract values of their arguments decide what these do.
READ_ONLY_TYPES = frozenset(
    f"vm.builtin.{name}" for name in ("check_shape_info", "check_tensor_info", "check_tuple_info", "shape_of")
)
# What compiled functions pass their tensors to. The writes of other builtins are not known.
SUMMARIES = {
    **dict.fromkeys(READ_ONLY_TYPES, NO_EFFECTS),
    MATCH_SHAPE: Summary({1: Writer.HOST}, frozenset(), Writer.HOST),
    **{
        f"vm.builtin.{name}": NO_EFFECTS._replace(returns=frozenset([0]))
        for name in ("copy", "ensure_zero_offset", "reshape", "to_device", "tuple_getitem")
    },
}
