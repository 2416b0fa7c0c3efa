"""The disagreements with TVM 0.27 that are settled: its faults, and where we differ on purpose.

A row has the reason, a pattern for "kind: detail" of the disagreement, and one for the program's text.
"""

import re

_TYPE = r"type: |TVM refuses our text: .*not well-formed"
_SLICE = r"type: .*(says .*-\d|ours .*[( ]0[,)])|TVM refuses our text: .*not well-formed"
_VALUE = r"value: |result's type: "

KNOWN = [
    # TVM's types
    ("TVM's type of a slice is negative where the slice is empty", _SLICE, r"R\.strided_slice"),
    ("TVM's type of an arange with a negative step is too long", _TYPE, r"R\.arange\(.*, -\d[,)]"),
    ('TVM\'s type of a meshgrid ignores indexing="xy"', _TYPE, r'indexing="xy"'),
    ("TVM gives an einsum the type of an operand of unknown shape", _TYPE, r"(?s)(ndim=|dtype=).*R\.einsum"),
    ("TVM does not take R.Shape(ndim=0) for the shape ()", r"type: .*ndim=\d", r"R\.Shape\(ndim=0\)"),
    (
        "TVM crashes on an operand of unknown shape or dtype",
        r"only TVM refuses: .*(status -11|optional access|NoneType|Cannot treat type|known ndim)",
        r"R\.Tensor(\(dtype=|\(s\d|\(\([^)]*\)\))",
    ),
    (
        "TVM refuses sizes that it cannot prove equal, and we check them when they run",
        r"only TVM refuses: error: (ScatterND|Size mismatch|Multinomial|non_max_suppression)",
        r"TypeVar",
    ),
    ("TVM crashes on a pixel shuffle of symbolic channels", "only TVM refuses: crashed", r"pixel_shuffle"),
    (
        "TVM refuses to quantize a tensor of unknown rank",
        "only TVM refuses: .*axis param",
        r'Tensor\(dtype="\w+"\)',
    ),
    ("TVM forgets a quantized dtype if an operand's is unknown", r"type: .*\.dtype: ", r"quantize\("),
    (
        "TVM keeps the rank of a scan that flattens",
        _TYPE,
        r"(?s)(ndim=|\(s\d).*R\.cum(sum|prod)\((?!.*axis=)",
    ),
    ("TVM keeps a shape variable through allgather", "type: ", r"(?s)Tensor\(s\d.*allgather"),
    # TVM's text
    ("TVM cannot read a tuple type that holds a string's", r"TVM refuses our text: .*StringType", r"R\.str"),
    (
        "TVM prints an attribute that is not finite as a string",
        r"type: .*TVM's .*\"-?(inf|nan)\"",
        r"float\(",
    ),
    ("TVM binds the dtype that a view leaves out to a variable", r"type: .*R\.null_value", r"memory\.view"),
    ("TVM spells a deduced region in another way", r"type: .*\.(reads|writes)\[", r"T\.sblock"),
    (
        "TVM does not fold == and != of two literals",
        r"type: functions\[\"kernel",
        r"\(\d\) [!=]= (0|T\.\w+\(\d)",
    ),
    (
        "TVM overflows on a comparison with an int64 extreme",
        r"only TVM refuses: .*exceeds range",
        r"< T\.int64",
    ),
    ("TVM prints a variable that holds () as R.tuple()", r"type: .*TVM's R\.tuple\(\)", r"return \(\)"),
    # TVM's values
    ("TVM accumulates float16 in float16", r"value: .*TVM.s .*inf", r"(?s)float16.*R\.(cum)?prod"),
    (
        "TVM ignores center=False and scale=False",
        _VALUE,
        r"(layer|group|instance)_norm\(.*(center|scale)=False",
    ),
    ("TVM ignores the dtype of eye_like", _VALUE, r"R\.eye_like\(.*dtype="),
    (
        "TVM's median of all elements does not keep the rank of its type",
        r"result's type: .*TVM's \[\('\w+', \(1,\)\)\]",
        r"R\.median\(\w+, keepdims=True\)",
    ),
    ("TVM's inverse indices of unique are not of their type's rank", _VALUE, r"return_inverse=True"),
    (
        "TVM's float16 attention with a scale returns float32",
        _VALUE,
        r"(?s)float16.*R\.nn\.attention.*scale=",
    ),
    ("TVM's float16 batch_norm returns float32", "result's type: ", r"(?s)float16.*R\.nn\.batch_norm"),
    ("TVM misplaces a scatter whose indices are smaller than the data", _VALUE, r"R\.scatter_elements"),
    ("TVM ignores a limit on boxes that is not a constant", _VALUE, r"all_class_non_max.*(, x\d+|\), x\d+)"),
    (
        "TVM reads unset memory when it reduces nothing",
        _VALUE,
        r"(?s)\b[nm]?0[,)].*R\.(variance|std|collapse_sum)",
    ),
    ("TVM reads unset memory for the gradient of a max pool", _VALUE, r"max_pool2d_backward"),
    ("TVM misplaces the gradient of a take along a negative axis", _VALUE, r"take_backward\(.*, -\d\)"),
    ("TVM divides by zero if every target is ignored", _VALUE + ".*nan", r"nll_loss_backward.*ignore_index"),
    ("TVM's relu turns NaN into 0", r"value: .*ours \[nan", r"R\.nn\.relu"),
    ("TVM does not check an index or a divisor", r"only TVM runs: (index|integer division)", r"T\.prim_func"),
]


def reason(kind, detail, text):
    for why, disagreement, program in KNOWN:
        if re.match(disagreement, f"{kind}: {detail}") and re.search(program, text):
            return why
    return None
