"""Work that is shared among threads: its results, and what it leaves of the host's process."""

import contextvars
import gc
import os
import signal
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import ThreadpoolController, threadpool_limits

import relaxscript as rx
from relaxscript.interpreter import parallel
from relaxscript.interpreter.kernels import products

pytestmark = pytest.mark.skipif(not parallel._libraries(), reason="NumPy's BLAS is not OpenBLAS")
BLAS = ThreadpoolController().select(user_api="blas")
LARGE = 1e9
RANDOM = np.random.default_rng(0)


def blas_threads():
    return {library.get_num_threads() for library in BLAS.lib_controllers}


def normal(*shape, dtype="float32"):
    return RANDOM.standard_normal(shape).astype(dtype)


@pytest.fixture(autouse=True)
def three_threads(monkeypatch):
    """Whatever the machine has. No test may change the host's limit."""
    monkeypatch.setattr(parallel, "_cores", lambda: {0, 1, 2})
    with BLAS.limit(limits=3):
        for library in BLAS.lib_controllers:
            library.clear_controlling_thread()
        yield
        assert blas_threads() == {3}


def on_every_thread(function):
    """The results of `function` on three threads at once."""
    barrier, results = threading.Barrier(3, timeout=20), {}

    def task(piece):
        barrier.wait()
        results[piece] = function()

    parallel.for_each(task, range, LARGE)
    return list(results.values())


def test_pieces_run_on_several_threads_with_one_blas_thread_each():
    assert len(set(on_every_thread(threading.get_ident))) == 3
    assert on_every_thread(blas_threads) == [{1}] * 3


def test_workers_have_the_callers_context():
    variable = contextvars.ContextVar("variable")
    variable.set("set")
    with np.errstate(divide="raise"):
        assert on_every_thread(lambda: (variable.get(), np.geterr()["divide"])) == [("set", "raise")] * 3


@pytest.mark.parametrize("limit", [1, 2])
def test_the_hosts_limit_is_honoured_and_kept(limit):
    pieces = []
    with threadpool_limits(limit):
        parallel.for_each(pieces.append, range, LARGE)
        assert (len(pieces), blas_threads()) == (limit, {limit})


def test_the_hosts_other_threads_can_still_set_a_limit():
    def limited():
        with threadpool_limits(2):
            return blas_threads()

    parallel.for_each(int, range, LARGE)
    with ThreadPoolExecutor() as host:
        assert host.submit(limited).result() == {2}


def test_one_core_means_one_thread(monkeypatch):
    monkeypatch.setattr(parallel, "_cores", lambda: {0})
    seen = set()
    parallel.for_each(lambda _: seen.add(threading.get_ident()), lambda _: range(10_000), LARGE)
    assert seen == {threading.get_ident()}


def test_the_first_pieces_error_is_raised_though_it_comes_last():
    second_failed = threading.Event()

    def task(piece):
        if piece == 0:
            second_failed.wait(20)
        second_failed.set()
        raise ValueError(f"piece {piece}")

    with pytest.raises(ValueError, match="piece 0"):
        parallel.for_each(task, range, LARGE)


def test_the_caller_does_the_work_if_no_thread_can_start(monkeypatch):
    def refuse(self):
        raise RuntimeError("can't start new thread")

    parallel._pool.dismiss()
    monkeypatch.setattr(threading.Thread, "start", refuse)
    pieces = []
    parallel.for_each(pieces.append, range, LARGE)
    assert pieces == [0, 1, 2]


def test_workers_keep_no_operand_alive():
    a = normal(300, 300)
    reference = weakref.ref(a)
    products.matmul(a, a)
    del a
    assert reference() is None


def test_callers_at_once_get_the_bits_of_a_lone_one():
    a, b = normal(150, 700), normal(700, 333)
    expected = products.matmul(a, b)
    with ThreadPoolExecutor(4) as host:
        for found in host.map(products.matmul, [a] * 40, [b] * 40):
            np.testing.assert_array_equal(found, expected)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs timers")
def test_ctrl_c_at_any_moment_leaves_blas_as_it_was():
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    # Python drops an interrupt that comes while the collector runs another test's callbacks.
    gc.disable()
    try:
        for delay in RANDOM.uniform(1e-5, 3e-4, 300):
            with pytest.raises(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, delay)
                for _ in range(100_000):
                    parallel.for_each(int, range, LARGE)
            assert blas_threads() == {3}
    finally:
        gc.enable()
        signal.signal(signal.SIGALRM, previous)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded")
def test_a_child_forked_during_another_threads_call_gets_the_hosts_limit_and_workers():
    started, forked = threading.Event(), threading.Event()
    with ThreadPoolExecutor() as host:
        host.submit(parallel.for_each, lambda _: (started.set(), forked.wait(20)), lambda _: [0], LARGE)
        started.wait(20)
        if not (child := os.fork()):
            try:
                os._exit(int(blas_threads() != {3} or len(set(on_every_thread(threading.get_ident))) != 3))
            finally:
                os._exit(2)
        forked.set()
    assert os.waitpid(child, 0)[1] == 0


def test_a_small_model_loads_nothing_and_a_large_one_lets_the_process_end():
    script = """if True:
        import sys, threading, numpy as np, relaxscript as rx
        module = rx.parse('@R.function\\ndef main(x: R.Tensor(dtype="float32")):\\n  return R.matmul(x, x)')
        rx.run(module, "main", np.ones((32, 32), "float32"))
        print("threadpoolctl" in sys.modules, threading.active_count())
        print(rx.run(module, "main", np.ones((400, 400), "float32")).min())
    """
    assert (
        subprocess.check_output([sys.executable, "-c", script], text=True, timeout=60) == "False 1\n400.0\n"
    )


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(1536, 576), (588, 1001), (1001, 577), (20016, 40)])
def test_a_matrix_by_a_vector_has_the_same_bits_with_either_kind_of_thread(shape, order, dtype, monkeypatch):
    matrix, vector = np.asarray(normal(*shape, dtype=dtype), order=order), normal(shape[1], dtype=dtype)
    results = []
    for stalled_until in -np.inf, np.inf:
        monkeypatch.setattr(parallel._pool, "stalled_until", stalled_until)
        monkeypatch.setattr(parallel._pool, "shared_at", -np.inf)
        results.append(products.matmul(matrix, vector))
    np.testing.assert_array_equal(*results)
    np.testing.assert_allclose(results[0], (matrix * vector).sum(1), atol=1e-3)


def test_blas_threads_rest_after_a_stall(monkeypatch):
    now, calls = [0.0], []

    def task(part):
        calls.append(part == slice(None))
        now[0] += 0.01 * calls[-1]

    monkeypatch.setattr(parallel, "perf_counter", lambda: now[0])
    monkeypatch.setattr(parallel._pool, "stalled_until", -np.inf)
    monkeypatch.setattr(parallel._pool, "shared_at", -np.inf)
    for pause in 0, 0.5, 5:
        now[0] += pause
        parallel.for_each_or_blas(task, 48, 4, parallel.WORTH_SHARING)
    assert calls == [True, False, False, True]


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((130, 200), (200, 250)),
        ((7, 60, 70), (7, 70, 80)),
        ((1, 13, 60, 70), (2, 1, 70, 80)),
        ((200, 70), (2, 70, 300)),
        ((900,), (900, 800)),
        ((900,), (3, 900, 200)),
        ((3, 200, 900), (900,)),
        ((1, 1, 900), (1, 900, 800)),
        ((800, 900), (900, 1)),
        ((800, 1, 900), (800, 900, 1)),
        ((200_000,), (200_000,)),
        ((900, 1), (1, 800)),
    ],
)
def test_products_of_every_form(left, right):
    a, b = normal(*left, dtype="float64"), normal(*right, dtype="float64")
    found = products.matmul(a, b)
    assert found.shape == np.shape(a @ b)
    np.testing.assert_allclose(found, a @ b, atol=1e-9)


@pytest.mark.parametrize(
    "shape", [(16, 700, 384), (50, 1536, 131), (64, 300, 1000), (128, 384, 384), (256, 200, 198)]
)
def test_a_few_rows_by_a_transposed_weight(shape, monkeypatch):
    monkeypatch.setattr(parallel, "has_unpacked_products", lambda: True)
    monkeypatch.setattr(products, "_block_width", products._block_width.__wrapped__)
    a, weight = normal(*shape[:2]), normal(shape[2], shape[1])
    for found in products.matmul(a, weight.T), *on_every_thread(lambda: products.matmul(a, weight.T)):
        np.testing.assert_allclose(found, a @ weight.T, atol=1e-3)


def test_a_product_may_overwrite_its_operand():
    a = normal(300, 300)
    expected = a @ a
    np.testing.assert_allclose(products.matmul(a, a, a), expected, atol=1e-3)


IMAGE, ROWS = (2, 32, 61, 67), (3, 301, 401)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize(
    ("call", "shapes"),
    [
        ("R.nn.conv2d(a, b, padding=[2, 1, 0, 3], strides=[2, 1])", [IMAGE, (40, 32, 3, 3)]),
        ("R.nn.conv2d(a, b, padding=[90, 0, 90, 0], dilation=[3, 1])", [IMAGE, (8, 32, 2, 2)]),
        ("R.nn.conv2d(a, b, padding=[1, 1], groups=32)", [IMAGE, (32, 1, 3, 3)]),
        ("R.nn.conv2d(a, b, groups=4)", [IMAGE, (16, 8, 3, 3)]),
        ("R.nn.conv2d(a, b, padding=[1, 1], data_layout='NHWC')", [IMAGE, (40, 67, 3, 3)]),
        ("R.nn.attention(a, a, a, causal_mask='TopLeft')", [(1, 300, 5, 32)]),
        ("R.einsum((a, b), 'bij,kj->kib')", [ROWS, (50, 401)]),
        ("R.einsum((a, a), 'bij,bij->')", [ROWS]),
        ("R.nn.gelu(R.permute_dims(a) + b)", [(700, 900), (900, 1)]),
        ("R.clip(a * b, -1.0, 1.0) > b", [(700, 900), (900,)]),
        ("R.nn.softmax(a, axis=1)", [ROWS]),
        ("R.nn.layer_norm(a, b, b, axes=[-1])", [ROWS, (401,)]),
    ],
)
def test_shared_ops_give_what_one_thread_does(call, shapes, dtype, monkeypatch):
    params = ", ".join(
        f'{name}: R.Tensor({shape}, "{dtype}")' for name, shape in zip("ab", shapes, strict=False)
    )
    module = rx.parse(f"@R.function\ndef main({params}):\n    return {call}")
    inputs = [normal(*shape, dtype=dtype) / 4 for shape in shapes]
    found = rx.run(module, "main", *inputs)
    monkeypatch.setattr(parallel, "WORTH_SHARING", np.inf)
    with threadpool_limits(1):
        expected = rx.run(module, "main", *inputs)
    error = 1e-2 if dtype == "float16" else 1e-4
    np.testing.assert_allclose(found, expected, error, error, strict=True)


def test_an_error_in_a_piece_has_its_place():
    module = rx.parse('@R.function\ndef main(x: R.Tensor(("n",), "int32")):\n    return R.divide(x, x)')
    x = np.arange(-(2**20), 1, dtype="int32")
    with pytest.raises(rx.Error, match=r"(?s)3:12.*integer division by zero"):
        rx.run(module, "main", x)
