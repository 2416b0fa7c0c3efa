"""Plain statements of layouts and sliding windows, to hold the kernels against."""

import re

import numpy as np

PLAIN = {1: "NCW", 2: "NCHW", 3: "NCDHW"}


def in_layout(array, plain, layout):
    """The array, whose axes are `plain`, in a layout."""
    names = list(plain)
    for size, letter in re.findall(r"(\d+)([a-z])", layout):
        axis = names.index(letter.upper())
        array = array.reshape(*array.shape[:axis], -1, int(size), *array.shape[axis + 1 :])
        names.insert(axis + 1, letter)
    return array.transpose([names.index(letter) for letter in layout if letter.isalpha()]).copy()


def visits(sizes, counts, taps, strides, padding, dilation):
    """Each (window, tap, element) whose element is not padding."""
    for window in np.ndindex(*counts):
        for tap in np.ndindex(*taps):
            at = np.array(window) * strides + np.array(tap) * dilation - padding[: len(sizes)]
            if (at >= 0).all() and (at < sizes).all():
                yield window, tap, tuple(at)
