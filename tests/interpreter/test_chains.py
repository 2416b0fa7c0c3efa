"""Runs of ops whose rows are shared among threads give what the ops give one by one."""

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import relaxscript as rx
from relaxscript.interpreter import parallel
from relaxscript.interpreter.vm import chains

pytestmark = pytest.mark.skipif(not parallel._libraries(), reason="NumPy's BLAS is not OpenBLAS")
MATRICES = {"x": (67, 70), "w": (70, 70), "b": (70,), "column": (67, 1)}
IMAGES = {"x": (1, 16, 23, 19), "w": (16, 16, 3, 3), "p": (16, 16, 1, 1), "d": (16, 1, 3, 3), "c": (16,)}
SQUARES = {"x": (70, 70), "w": (70, 70), "b": (70,)}
NORM = "R.nn.batch_norm({}, c, c, c, R.abs(c), axis=1, training={})"

# The parameters, the statements, and the number of ops in each chain.
PROGRAMS = {
    "perceptron": (MATRICES, "R.matmul(R.nn.gelu(R.matmul(x, w) + b), R.permute_dims(w)) * column + x", [6]),
    "values that are read later": (
        MATRICES,
        "y = R.matmul(x, w); z = R.nn.relu(y); v = R.permute_dims(z); u = z + y; (R.matmul(v, u), y, v)",
        [3],
    ),
    "rows normalised": (MATRICES, "R.nn.softmax(R.nn.layer_norm(R.matmul(x, w), b, b, axes=[-1]))", [3]),
    "columns normalised": (MATRICES, "R.nn.softmax(R.matmul(x, w) + b, axis=0)", [2]),
    "all normalised": (SQUARES, "R.nn.layer_norm(R.matmul(x, w) + b, w, w, axes=[0, 1])", [2]),
    "the right operand": (SQUARES, "y = R.matmul(x, w) + b; R.matmul(y, y)", [2]),
    "its own transpose": (SQUARES, "y = R.matmul(x, w) + b; y + R.permute_dims(y)", [2]),
    "a new batch axis": ({**SQUARES, "s": (70, 1, 1)}, "R.clip(R.matmul(x, w) * s, -1.0, 1.0)", [3]),
    "batches": ({"x": (9, 30, 30), "w": (1, 30, 30)}, "R.matmul(w, R.nn.softmax(R.matmul(x, x)))", [3]),
    "a result under another name": (MATRICES, 'R.astype(R.matmul(x, w) + b, "float32")', [2]),
    "a mask": (MATRICES, "y = R.matmul(x, w); (y > b, R.exp(y))", [3]),
    "inverted residual": (
        IMAGES,
        "R.nn.conv2d(R.nn.relu(R.nn.conv2d(x, d, padding=[1, 1], groups=16)), p) + x",
        [4],
    ),
    "windows over a result": (
        IMAGES,
        "y = R.nn.relu(R.nn.conv2d(x, w, padding=[1, 1])); R.tanh(R.nn.conv2d(y, w, padding=[2, 0, 0, 2]))",
        [2, 2],
    ),
    "strides": (
        {**IMAGES, "x": (1, 16, 62, 40)},
        "R.nn.relu(R.nn.conv2d(x, w, strides=[3, 2], dilation=[2, 1], padding=[4, 1, 3, 0]))",
        [2],
    ),
    "parts in different orders": (
        {"x": (1, 48, 91, 32), "d": (48, 1, 3, 3)},
        "R.nn.relu(R.nn.conv2d(x, d, padding=[1, 1], groups=48))",
        [2],
    ),
    "rows of padding": (IMAGES, "R.nn.relu(R.nn.conv2d(x, w, padding=[30, 1]))", []),
    "another layout": (
        {"x": (1, 23, 19, 16), "w": (3, 3, 16, 16)},
        "R.tanh(R.nn.conv2d(x, w, padding=[1, 1], data_layout='NHWC', kernel_layout='HWIO', "
        "out_layout='NCHW'))",
        [2],
    ),
    "batch norm": (IMAGES, f"v = R.abs(c); R.nn.relu({NORM.format('R.nn.conv2d(x, w)', False)}[0])", [3]),
    "training": (IMAGES, f"v = R.abs(c); R.nn.relu({NORM.format('R.nn.conv2d(x, w)', True)}[0])", []),
    "statistics that are read": (IMAGES, f"v = R.abs(c); {NORM.format('R.nn.conv2d(x, w)', False)}", []),
}


@pytest.fixture(autouse=True)
def lengths(monkeypatch):
    """Makes small chains worth three threads, and gives the lengths of those that were cut."""
    found, parts = [], chains._Chain._parts

    def recorded(self, threads):
        result = parts(self, threads)
        found.extend([len(self.links)] * (len(result) > 1))
        return result

    monkeypatch.setattr(chains._Chain, "_parts", recorded)
    monkeypatch.setattr(parallel, "HANDOVER", 10)
    monkeypatch.setattr(parallel, "WORTH_SHARING", 4000)
    monkeypatch.setattr(parallel, "_cores", lambda: {0, 1, 2})
    with threadpool_limits(3):
        yield found


def program(shapes, statements):
    *bindings, result = statements.replace("R.abs(c), axis", "v, axis").split("; ")
    params = ", ".join(f'{name}: R.Tensor({shape}, "float32")' for name, shape in shapes.items())
    module = rx.parse("\n    ".join([f"@R.function\ndef main({params}):", *bindings, f"return {result}"]))
    random = np.random.default_rng(0)
    return module, {name: random.standard_normal(shape, "float32") / 4 for name, shape in shapes.items()}


def arrays(result):
    return result if isinstance(result, tuple) else (result,)


@pytest.mark.parametrize("binds", [False, True])
@pytest.mark.parametrize("name", PROGRAMS)
def test_a_chain_gives_what_its_ops_do(name, binds, lengths):
    shapes, statements, expected_lengths = PROGRAMS[name]
    module, inputs = program(shapes, statements)
    # A callback sees every value, so no ops are chained.
    expected = rx.Interpreter(module, callback=lambda *_: None)["main"](**inputs)
    assert not lengths
    main, copies = rx.Interpreter(module)["main"], {key: array.copy() for key, array in inputs.items()}
    if binds:
        found = main.bind(**{key: array for key, array in inputs.items() if key != "x"})(inputs["x"])
    else:
        found = main(**inputs)
        assert lengths == expected_lengths
    for ours, theirs in zip(arrays(found), arrays(expected), strict=True):
        np.testing.assert_allclose(ours, theirs, 1e-4, 1e-4, strict=True)
    np.testing.assert_equal(inputs, copies)


def test_every_call_gives_the_same_bits():
    module, inputs = program(*PROGRAMS["windows over a result"][:2])
    main = rx.Interpreter(module)["main"]
    assert len({main(**inputs).tobytes() for _ in range(30)}) == 1


def test_undefined_elements_pass_through_a_chain(lengths):
    statements = (
        'u = R.builtin.alloc_tensor(R.shape([1, 70]), "float32", 0); y = R.concat((x, u)); '
        "R.strided_slice(R.exp(R.matmul(y, w)), [0], [0], [{}])"
    )
    for rows in 67, 68:
        module, inputs = program(MATRICES, statements.format(rows))
        if rows == 67:
            expected = np.exp(inputs["x"] @ inputs["w"])
            np.testing.assert_allclose(rx.run(module, "main", **inputs), expected, 1e-4)
        else:
            with pytest.raises(rx.Error, match="undefined"):
                rx.run(module, "main", **inputs)
    assert lengths == [2, 2]
