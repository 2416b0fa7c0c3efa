import numpy as np

import relaxscript as rx

LINEAR = """
@R.function
def main(x: R.Tensor(("m", "k"), "float32"), w: R.Tensor(("n", "k"), "float32"),
         b: R.Tensor(("n",), "float32")):
    return R.add(R.matmul(x, R.permute_dims(w)), b)
"""


def test_later_changes_to_a_bound_array_are_not_seen():
    x, w, b = np.ones((2, 3), "float32"), np.ones((4, 3), "float32"), np.ones(4, "float32")
    bound = rx.Interpreter(rx.parse(LINEAR))["main"].bind(w=w, b=b)
    w[...], b[...] = 5, 5
    assert bound(x).tolist() == [[4] * 4] * 2
