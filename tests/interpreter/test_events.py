import numpy as np

import relaxscript as rx
from relaxscript.interpreter.events import recording

MODULE = rx.parse("""
@R.function(pure=False)
def main(x: R.Tensor((2,), "float32"), c: R.Tensor((), "bool")):
    R.print(x, format="x is {}")
    R.assert_op(R.const(True), format="fine")
    if c:
        y = x
    else:
        y = R.negative(x)
    return y
""")


def test_effects_and_branches_are_recorded_only_in_the_block(capsys):
    x = np.float32([1, 2])
    with recording() as events:
        rx.run(MODULE, "main", x, np.array(False))
    x[:] = 0
    assert [effect[:2] for effect in events.effects] == [("print", "x is {}"), ("assertion", "fine")]
    assert events.effects[0].values[0].tolist() == [1, 2]
    assert [taken for _, taken in events.branches] == [False]
    assert capsys.readouterr().out == ""
    rx.run(MODULE, "main", x, np.array(True))
    assert (capsys.readouterr().out, len(events.branches)) == ("x is [0. 0.]\n", 1)
