import numpy as np
from support.op_tables import table_tests
from support.operands import named, noise, operand_types
from support.ops import assert_close, function_text, run_op

import relaxscript as rx

# Class, score and corners. Box 0 has an overlap of 0.75 with box 1, as has box 2, which is of another class.
BOXES = np.array(
    [[[0, 0.7, 0, 0, 4, 3], [0, 0.9, 0, 0, 4, 4], [1, 0.8, 4, 3, 0, 0], [0, 0.1, 8, 8, 9, 9]]], "float32"
)
DETECTED = [BOXES, np.array([4], "int32"), np.array([[10, 11, 12, 13]], "int32")]
SCORED = [BOXES[..., 2:], np.array([[[0.7, 0.9, 0.8, 0.3], [0.6, 0, 0, 0.1]]], "float32")]
BLANK = [-1] * 6
# Each pixel is 4y + x, which bilinear samples reproduce.
RAMP = np.arange(16, dtype="float32").reshape(1, 1, 4, 4)


def all_class(most, output_format):
    limits = f"R.const({most}, 'int64'), R.const(0.5), R.const(0.2)"
    return f"R.vision.all_class_non_max_suppression(x, y, {limits}, '{output_format}')"


def nms(options):
    return f"R.vision.non_max_suppression(x, y, z, {options})"


def regions(*rows):
    return np.array(rows, "float32").reshape(-1, 5)


TYPES = [
    ("R.vision.all_class_non_max_suppression(x, y, z, w, w)", "2,10,4 2,3,10 :int64 :", "60,3:int64 1:int64"),
    (
        "R.vision.all_class_non_max_suppression(x, y, z, w, w, 'tensorflow')",
        "2,10,4 2,3,10 :int64 :",
        "2,30,2:int64 2,30 2:int64",
    ),
    ("R.vision.get_valid_counts(x)", "?", "#1:int32 #3 #2:int32"),
    ("R.vision.non_max_suppression(x, y, z)", "2,n,6 2:int32 2,n:int32", "2,n:int32 2,1:int32"),
    ("R.vision.multibox_transform_loc(x, y, z)", "2,3,n #2 1,n,4", "2,n,4 2,3,n"),
    ("R.vision.roi_align(x, y, (2, 3), 1.0, layout='NHWC')", "1,8,8,4 n,5", "n,2,3,4"),
    ("R.vision.roi_pool(x, y, 2, 1.0)", "#4 3,5", "#4"),
]
ERRORS = [
    ("R.vision.all_class_non_max_suppression(x, y, z, z, z)", "2,10,4 2,3,9 :", "equal numbers of boxes"),
    ("R.vision.get_valid_counts(x, score_index=6)", "1,4,6", "`score_index` from 0 to 5"),
    (
        "R.vision.non_max_suppression(x, y, z, coord_start=3)",
        "1,4,6 1:int32 1,4:int32",
        "`coord_start` from 0 to 2",
    ),
    ("R.vision.non_max_suppression(x, y, z)", "1,4,6 1:int64 1,4:int32", "expected int32 for `valid_count`"),
    ("R.vision.multibox_transform_loc(x, y, z)", "2,3,5 2,19 1,5,4", "4 offsets for each anchor"),
    ("R.vision.roi_align(x, y, 2, 1.0)", "1,1,8,8 2,4", "expected 5 at axis 1 of `rois`"),
    ("R.vision.roi_pool(x, y, 0, 1.0)", "1,1,8,8 2,5", "1 or more for `pooled_size`"),
]
VALUES = [
    (all_class(1, "tensorflow"), SCORED, ([[[0, 1], [1, 0]] + [[0, 0]] * 6], [[0.9, 0.6] + [0] * 6], [2])),
    (
        "R.vision.get_valid_counts(x, 0.75)",
        [BOXES],
        ([2], [[*BOXES[0, 1:3], BLANK, BLANK]], [[1, 2, -1, -1]]),
    ),
    ("R.vision.get_valid_counts(x)", [noise(1, 0, 6)], ([0], np.zeros((1, 0, 6)), np.zeros((1, 0)))),
    (nms(""), DETECTED, ([[11, 12, 13, -1]], [[3]])),
    (nms("force_suppress=True"), DETECTED, ([[11, 13, -1, -1]], [[2]])),
    (nms("top_k=3"), DETECTED, ([[11, 12, -1, -1]], [[2]])),
    (nms("max_output_size=1"), DETECTED, ([[11, -1, -1, -1]], [[1]])),
    (nms("return_indices=False"), DETECTED, [[*BOXES[0, 1:3], BLANK, BOXES[0, 3]]]),
    (nms("return_indices=False, invalid_to_bottom=True"), DETECTED, [[*BOXES[0, 1:], BLANK]]),
    (
        nms("iou_threshold=0.9, soft_nms_sigma=0.5, score_threshold=0.2"),
        DETECTED,
        ([[*BOXES[0, 1:3], [0, 0.7 * np.exp(-(0.75**2)), 0, 0, 4, 3], BLANK]], [[11, 12, 10, -1]], [[3]]),
    ),
    (
        "R.vision.multibox_transform_loc(x, y, z, variances=(1, 0.5, 1, 1), threshold=0.3)",
        [np.log([[[1], [3]]]), [[1, 1, np.log(2), 0]], [[[0.0, 0, 2, 4]]]],
        ([[[2, 1, 6, 5]]], [[[0], [0.75]]]),
    ),
    (
        "R.vision.multibox_transform_loc(x, y, z, True, keep_background=False, apply_softmax=False)",
        [[[[2.0], [3]]], np.zeros((1, 4)), [[[-1, 0.5, 2, 4]]]],
        ([[[0.5, 0, 1, 1]]], [[[0], [3]]]),
    ),
    ("R.vision.roi_align(x, y, 2, 0.5)", [RAMP, regions(0, 0, 2, 4, 6)], [[[[6.5, 7.5], [10.5, 11.5]]]]),
    ("R.vision.roi_align(x, y, 1, 1.0, 2, mode='max')", [RAMP, regions(0, 0, 0, 2, 2)], [[[[7.5]]]]),
    (
        "R.vision.roi_align(x, y, 1, 1.0, 1, True, 'NHWC')",
        [RAMP.reshape(1, 4, 4, 1), regions(0, 1, 1, 1.5, 1.5, 0, 7, 7, 9, 9)],
        [[[[6.25]]], [[[0]]]],
    ),
    ("R.vision.roi_align(x, y, 2, 1.0)", [RAMP, regions()], np.zeros((0, 1, 2, 2))),
    (
        "R.vision.roi_pool(x, y, 2, 1.0)",
        [RAMP, regions(0, 0, 0, 2, 3, 0, 2, 2, 5, 5)],
        [[[[5, 6], [13, 14]]], [[[15, 0], [0, 0]]]],
    ),
]
FAULTS = [
    (nms(""), [BOXES, np.array([5], "int32"), DETECTED[2]], "from 0 to 4, found 5"),
    ("R.vision.roi_pool(x, y, 2, 1.0)", [RAMP, regions(1, 0, 0, 2, 2)], "axis 0 of size 1, found 1"),
    ("R.vision.roi_align(x, y, 2, 1.0)", [RAMP, regions(0, 0, 0, np.nan, 2)], "finite values in `rois`"),
    ("R.vision.roi_align(x, y, 2, 1.0)", [RAMP, regions(0, 0, 0, 1e9, 1e9)], "past the limit"),
]


test_type, test_error, test_value, test_fault = table_tests(TYPES, ERRORS, VALUES, FAULTS)


def test_the_onnx_format_has_only_the_chosen_rows():
    module = rx.parse(function_text(all_class(9, "onnx"), operand_types("1,4,4 1,2,4")))
    assert_close(rx.run(module, "main", *SCORED), ([[0, 0, 1], [0, 0, 3], [0, 1, 0]], [3]))


def test_a_chain_of_overlapping_boxes_keeps_every_other_one():
    starts = np.arange(201, dtype="float32")
    boxes = np.stack([0 * starts, 300 - starts, starts, 0 * starts, starts + 2, 0 * starts + 1], -1)
    operands = named(boxes[None], np.array([201], "int32"), starts[None].astype("int32"))
    assert_close(run_op(nms("iou_threshold=0.3"), **operands), ([[*starts[::2], *[-1] * 100]], [[101]]))
