import relaxscript as rx
from relaxscript.debug.program import named_outputs


def test_scalar_results_have_their_inferred_dtype():
    module = rx.parse(
        "@R.function\ndef main(a: T.float32, k: T.int8):\n    return a, (k, k), R.shape([2, 3])"
    )
    outputs = named_outputs(module["main"], {}, rx.run(module, "main", 0.5, 3))
    assert {name: (array.dtype.name, array.tolist()) for name, array in outputs.items()} == {
        "output_0": ("float32", 0.5),
        "output_1_0": ("int8", 3),
        "output_1_1": ("int8", 3),
        "output_2": ("int64", [2, 3]),
    }
