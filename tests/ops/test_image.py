import numpy as np
from support.op_tables import table_tests
from support.operands import noise

ROW = np.array([[[[0, 10, 20, 30]]]], "float32")
SQUARE = np.array([[[[1, 2], [3, 4]]]], "float32")
NEAREST = "method='nearest_neighbor', coordinate_transformation_mode='asymmetric'"


def row(*values):
    return [[[values]]]


def grid(*points):
    return np.array(points, "float32").T.reshape(1, -1, *[1] * (len(points[0]) - 1), len(points))


def resize(width, options=""):
    return f"R.image.resize2d(x, (1, {width}), {options})"


def mode(name):
    return f"coordinate_transformation_mode='{name}'"


TYPES = [
    ("R.image.resize2d(x, 5)", "n,3,8,8", "n,3,5,5"),
    ("R.image.resize2d(x, (5, 6), layout='NHWC', out_dtype='float16')", "2,8,8,3", "2,5,6,3:float16"),
    ("R.image.resize2d(x, [5], roi=None, layout='NCHW4c')", "2,3,8,8,4", "2,3,5,5,4"),
    ("R.image.resize3d(x, (3, 4, 5))", "?", "#5"),
    ("R.image.grid_sample(x, y)", "n,3,8,8 n,2,4,5", "n,3,4,5"),
    ("R.image.affine_grid(x, 4)", "n,2,3", "n,2,4,4"),
    ("R.image.affine_grid(x, (2, 3, 4))", "#3", "#5"),
]
ERRORS = [
    ("R.image.resize2d(x, (3, 4, 5))", "1,1,4,4", "expected 2 sizes"),
    ("R.image.resize2d(x, -1)", "1,1,4,4", "no negative size"),
    ("R.image.resize2d(x, 3, layout='OIHW')", "1,1,4,4", "an order of the axes NCHW"),
    ("R.image.resize3d(x, 3)", "1,1,4,4", "expected rank 5"),
    ("R.image.grid_sample(x, y)", "1,1,4,4 1,2,4", "expected rank 4 for `grid`"),
    ("R.image.affine_grid(x, 3)", "1,3,4", "matrices of 2 by 3"),
]
VALUES = [
    (resize(8), [ROW], row(0, 2.5, 7.5, 12.5, 17.5, 22.5, 27.5, 30)),
    (resize(8), [ROW.astype("uint8")], row(0, 2, 7, 12, 17, 22, 27, 30)),
    (resize(2, "out_dtype='float16'"), [ROW], row(5, 25)),
    (resize(0), [ROW], row()),
    (resize(3, mode("align_corners")), [ROW], row(0, 15, 30)),
    (resize(1, mode("align_corners")), [ROW], row(0)),
    (resize(1, mode("pytorch_half_pixel")), [ROW], row(0)),
    (resize(2, mode("tf_half_pixel_for_nn")), [ROW], row(10, 30)),
    (
        resize(3, mode("tf_crop_and_resize") + ", roi=(0, 0.5, 0, 1.5), extrapolation_value=-1"),
        [ROW],
        row(15, 30, -1),
    ),
    (resize(8, NEAREST + ", rounding_method='round_prefer_floor'"), [ROW], row(0, 0, 10, 10, 20, 20, 30, 30)),
    (resize(8, NEAREST + ", rounding_method='round_prefer_ceil'"), [ROW], row(0, 10, 10, 20, 20, 30, 30, 30)),
    (resize(8, NEAREST), [ROW], row(0, 0, 10, 20, 20, 20, 30, 30)),
    (resize(3, NEAREST + ", rounding_method='ceil'"), [ROW], row(0, 20, 30)),
    (resize(2, "method='cubic'"), [ROW], row(4.0625, 25.9375)),
    (resize(2, "method='cubic', cubic_exclude=1"), [ROW], row(26 / 7, 184 / 7)),
    (
        "R.image.resize2d(x, 2, layout='NHWC')",
        [noise(2, 4, 4, 3)],
        lambda x: x.reshape(2, 2, 2, 2, 2, 3).mean((2, 4)),
    ),
    (
        "R.image.resize2d(x, 1, layout='NCHW4c')",
        [noise(1, 2, 2, 2, 4)],
        lambda x: x.mean((2, 3), keepdims=True),
    ),
    (
        "R.image.resize2d(x, (2, 1), layout='NCHW2h')",
        [noise(1, 1, 1, 2, 2)],
        lambda x: x.mean(3, keepdims=True),
    ),
    (
        f"R.image.resize3d(x, (4, 2, 6), {NEAREST})",
        [noise(1, 2, 2, 2, 2)],
        lambda x: x.repeat(2, 2).repeat(3, 4),
    ),
    ("R.image.resize3d(x, 1)", [noise(1, 2, 2, 2, 2)], lambda x: x.mean((2, 3, 4), keepdims=True)),
    ("R.image.grid_sample(x, y)", [SQUARE, grid((0, 0), (0.5, -0.5), (1, 1), (9, 0))], row(2.5, 2, 1, 0)),
    ("R.image.grid_sample(x, y, padding_mode='border')", [SQUARE, grid((1, 1), (9, 0))], row(4, 3)),
    (
        "R.image.grid_sample(x, y, padding_mode='reflection', align_corners=True)",
        [SQUARE, grid((2, -1), (3, 1))],
        row(1.5, 3),
    ),
    ("R.image.grid_sample(x, y, 'nearest')", [SQUARE, grid((0.3, -0.3), (-2, 0))], row(2, 0)),
    ("R.image.grid_sample(x, y, 'bicubic', padding_mode='border')", [ROW, grid((-0.5, 0))], row(4.0625)),
    (
        "R.image.grid_sample(x, y, layout='NHWC')",
        [noise(1, 2, 2, 3), grid((0, 0))],
        lambda x, y: x.mean((1, 2), keepdims=True),
    ),
    (
        "R.image.grid_sample(x, y, layout='NCDHW')",
        [noise(1, 2, 2, 2, 2), grid((0.5, -0.5, 0))],
        lambda x, y: x[..., :1, 1:].mean(2, keepdims=True),
    ),
    ("R.image.grid_sample(x, y)", [noise(0, 1, 2, 2), noise(0, 2, 3, 3)], np.zeros((0, 1, 3, 3))),
    (
        "R.image.affine_grid(x, (2, 3))",
        [[[[1.0, 0, 5], [0, 2, 0]]]],
        [[[[4, 5, 6]] * 2, [[-2] * 3, [2] * 3]]],
    ),
    ("R.image.affine_grid(x, (1, 2), False)", [[[[1.0, 0, 0], [0, 1, 0]]]], [[[[-0.5, 0.5]], [[0, 0]]]]),
]
FAULTS = [
    (resize(2, "method='nearest'"), [ROW], 'expected one of "nearest_neighbor"'),
    (resize(2), [noise(1, 1, 0, 2)], "cannot resize the empty shape"),
    ("R.image.grid_sample(x, y)", [SQUARE, noise(1, 3, 3, 2)], "starts with (1, 2), found (1, 3, 3, 2)"),
]


test_type, test_error, test_value, test_fault = table_tests(TYPES, ERRORS, VALUES, FAULTS)
