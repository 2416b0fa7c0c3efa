import numpy as np
import pytest
from support.operands import noise
from support.windows import in_layout

from relaxscript.diagnostics import Error
from relaxscript.interpreter.kernels.layouts import from_plain, to_plain
from relaxscript.ir import TensorType
from relaxscript.ops.layouts import layout_of


@pytest.mark.parametrize("text", ["NCHW", "NHWC", "HWCN", "NCHW4c", "N4cHWC", "N2nHWC4c", "NCHW4c2n"])
def test_arrays_and_shapes_agree(text):
    plain, layout = noise(4, 8, 3, 5), layout_of(text, "NCHW")
    arranged = in_layout(plain, "NCHW", text)
    np.testing.assert_array_equal(from_plain(plain, layout), arranged)
    np.testing.assert_array_equal(to_plain(arranged, layout), plain)
    assert layout.arrange(plain.shape) == arranged.shape
    assert layout.plain_dims(TensorType(arranged.shape)) == plain.shape


def test_brackets_fuse_blocks():
    plain, layout = noise(4, 8, 3, 5), layout_of("OIHW[4i2o]", "OIHW")
    fused = in_layout(plain, "OIHW", "OIHW4i2o").reshape(2, 2, 3, 5, 8)
    np.testing.assert_array_equal(from_plain(plain, layout), fused)
    np.testing.assert_array_equal(to_plain(fused, layout), plain)


def test_zeros_fill_the_last_block():
    assert from_plain(np.ones((1, 3, 1)), layout_of("NCW2c", "NCW")).ravel().tolist() == [1, 1, 1, 0]


@pytest.mark.parametrize("text", ["", "NCH", "NCHWW", "OIHW", "NCHW4", "NCHWc", "NCHW0c", "NCHW4x", "NC HW"])
def test_bad_layouts(text):
    with pytest.raises(Error, match="expected an order of the axes NCHW for `layout`"):
        layout_of(text, "NCHW")
