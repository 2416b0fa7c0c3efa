import random

import pytest

import relaxscript as rx
from relaxscript.differ import lcs

X = 'R.Tensor((4, 8), "float32")'


def relax(*lines, params=f"x: {X}, w: {X}"):
    return f"@R.function\ndef main({params}):\n" + "".join(f"    {line}\n" for line in lines)


def chain(*steps):
    """Each step takes the one before as `@`. The variables are numbered, as a compiler numbers them."""
    names = ["x", *(f"lv{index}" for index in range(len(steps)))]
    lines = [
        f"{name} = {step.replace('@', last)}"
        for step, last, name in zip(steps, names, names[1:], strict=False)
    ]
    return relax(*lines, f"return {names[-1]}")


def kernel(*lines, name="main", decorator="@T.prim_func"):
    head = f'{decorator}\ndef {name}(A: T.Buffer((16, 8), "float32"), B: T.Buffer((16, 8), "float32")):\n'
    return head + "".join(f"    {line}\n" for line in lines)


def module(*functions):
    return "@I.ir_module\nclass Module:\n" + "".join(
        f"    {line}\n" for line in "".join(functions).splitlines()
    )


def changes(a, b, **options):
    return rx.diff(rx.parse(a), rx.parse(b), **options)


def summaries(a, b):
    return [change.summary for change in changes(a, b)]


LAYER = ["R.add(@, w)", "R.nn.softmax(@)", "R.multiply(@, w)"]


def test_an_inserted_binding_that_renumbers_the_rest_is_one_change():
    (change,) = changes(chain(*LAYER * 20), chain(*LAYER * 7, "R.exp(@)", *LAYER * 13))
    assert str(change) == "function `main` was changed: added R.exp; `lv21` replaces `lv20` in 1 use"
    (place,) = change.occurrences
    assert (place.old_span, place.new, place.new_span.text) == (None, "lv21 = R.exp(lv20)", "R.exp(lv20)")


def test_equal_changes_are_counted_together():
    by_erf = ["R.multiply(R.erf(R.divide(@, w)), R.abs(@))"]
    (change,) = changes(chain(*(LAYER + by_erf) * 6), chain(*[*LAYER, "R.nn.gelu(@)"] * 6))
    assert change.summary == "6 times: R.divide, R.erf, R.abs, R.multiply → R.nn.gelu"
    assert [each.new_span.source.position(each.new_span.start)[0] for each in change.occurrences] == [
        6,
        10,
        14,
        18,
        22,
        26,
    ]


def test_a_dtype_that_flows_on_is_one_change():
    text = rx.parse(chain(*LAYER * 5)).script()
    assert summaries(text, text.replace("float32", "float16")) == ['3 times: `"float32"` → `"float16"`']


def test_every_change_is_shown_in_order():
    a = chain("R.exp(@)", *LAYER, "R.nn.softmax(@, axis=0)", "R.subtract(@, w)")
    b = chain("R.log(@)", *LAYER, "R.nn.softmax(@, axis=1)", "R.subtract(w, @)")
    assert summaries(a, b) == ["`R.exp` → `R.log`", "`axis=0` → `axis=1`", "`lv4, w` → `w, lv4`"]


def test_a_use_that_bypasses_an_inserted_binding_is_told_from_one_that_takes_it():
    a = relax("a = R.exp(x)", "b = R.sin(a)", "c = R.cos(a)", "return (b, c)")
    b = relax("a = R.exp(x)", "n = R.abs(a)", "b = R.sin(n)", "c = R.cos(x)", "return (b, c)")
    assert summaries(a, b) == ["added R.abs; `n` replaces `a` in 1 use", "`a` → `x`"]


def test_a_moved_binding():
    lines = ["a = R.exp(x)", "b = R.sin(x)", "c = R.cos(b)", "return (a, c)"]
    assert summaries(relax(*lines), relax(*lines[1:3], lines[0], lines[3])) == ["moved R.exp"]


def test_a_new_parameter_does_not_shift_the_others():
    body = "return R.subtract(R.add(x, w), w)"
    assert summaries(relax(body), relax(body, params=f"extra: {X}, x: {X}, w: {X}")) == [
        f"added parameter `extra: {X}`"
    ]


def test_the_spelling_of_a_dimension_is_no_change_beside_a_real_one():
    text = relax("return R.%s(y)", params='x: R.Tensor(("n",), "float32"), y: R.Tensor(("%s",), "float32")')
    assert summaries(text % ("n * 2", "exp"), text % ("n + n", "log")) == ["`R.exp` → `R.log`"]


def test_large_constants_are_compared_by_their_elements():
    text = relax("return R.const(%s)")
    (summary,) = summaries(text % ([1.0] * 100), text % ([1.0] * 99 + [2.0]))
    assert summary.count("`elements_") == 2


NEST = ["for i, j in T.grid(16, 8):", "    B[i, j] = A[i, j]", "    B[i, j] = B[i, j] * T.float32(2)"]


def test_a_split_loop_is_its_head_and_its_index():
    body = [f"    {line}".replace("[i,", "[i0 * 4 + i1,") for line in NEST[1:]]
    found = summaries(
        kernel(*NEST), kernel("for i0 in T.parallel(4):", "  for i1, j in T.grid(4, 8):", *body)
    )
    assert found == [
        "`for i, j in T.grid(16, 8)` → `for i0 in T.parallel(4)` and 1 more line",
        "2 times: `i` → `i0 * 4 + i1`",
    ]


def test_a_guard_does_not_change_what_it_indents():
    guarded = [NEST[0], "    if i < 15:", *(f"    {line}" for line in NEST[1:])]
    assert summaries(kernel(*NEST), kernel(*guarded)) == ["added `if i < 15`"]


def test_a_statement_that_leaves_its_loop_has_moved():
    loop, store = ["for i in range(16):", "    B[i, 0] = A[i, 0]"], "B[0, 1] = A[0, 1]"
    assert summaries(kernel(*loop, f"    {store}"), kernel(*loop, store)) == [f"moved `{store}`"]


def test_regions_count_only_where_they_do_not_follow_from_the_body():
    head = [NEST[0], '    with T.sblock("b"):', '        u, v = T.axis.remap("SS", [i, j])']

    def block(*lines):
        return kernel(*head, *(" " * 8 + line for line in lines), decorator="@T.prim_func(s_tir=True)")

    assert summaries(block("B[u, v] = A[u, v]"), block("B[u, v] = A[u, 0]")) == ["`v` → `0`"]
    (change,) = changes(block("B[u, v] = A[u, v]"), block("T.reads(A[u, 0:8])", "B[u, v] = A[u, v]"))
    assert (change.summary, change.occurrences[0].new_span.text) == ("`v` → `0:8`", "0:8")


@pytest.mark.parametrize(
    ("old", "new", "underlined"),
    [
        ("A[i, j]", "A[j, i]", ("i, j", "j, i")),
        ("(2)", "(3)", ("2", "3")),
        ("grid(16", "grid(15", ("16", "15")),
        ("B: T.Buffer((16, 8)", "B: T.Buffer((16, 9)", ("8", "9")),
        ("@T.prim_func", "@T.prim_func(s_tir=True)", ("@T.prim_func", "@T.prim_func(s_tir=True)")),
    ],
)
def test_the_part_that_changed_is_underlined(old, new, underlined):
    (change,) = changes(kernel(*NEST), kernel(*NEST).replace(old, new))
    (place,) = change.occurrences
    assert (place.old_span.text, place.new_span.text) == underlined


def test_a_default_that_the_source_spells_out_is_shown():
    text = relax("return R.nn.softmax(x, axis=%d)")
    (change,) = changes(text % -1, text % 0)
    assert (change.summary, change.occurrences[0].old_span.text) == ("`axis=-1` → `axis=0`", "axis=-1")


def calling(**scales):
    private, ty = "@T.prim_func(private=True)", 'R.Tensor((16, 8), "float32")'
    kernels = [
        kernel(*NEST, name=name, decorator=private).replace("(2)", f"({n})") for name, n in scales.items()
    ]
    calls = [f"x = R.call_tir(Module.{name}, (x,), {ty})" for name in scales]
    return module(*kernels, relax(*calls, "return x", params=f"x: {ty}"))


def test_renumbered_kernels_are_renamed_and_their_callers_unchanged():
    assert list(map(str, changes(calling(k1=1, k2=2), calling(k2=1, k3=2)))) == [
        "function `k1` was renamed: it is now `k2`",
        "function `k2` was renamed: it is now `k3`",
    ]


def test_kernels_that_swap_bodies_under_an_unchanged_caller_have_changed():
    assert summaries(calling(f=5, g=2), calling(f=2, g=5)) == ["`5.0` → `2.0`", "`2.0` → `5.0`"]


def test_one_functions_changes():
    a, b = calling(f=5, g=2), calling(f=3, h=4)
    assert [change.summary for change in changes(a, b, function="f")] == ["`5.0` → `3.0`"]
    assert [change.summary for change in changes(a, b, function="h")] == ["it is now `h`", "`2.0` → `4.0`"]
    assert changes(a, b, function="main") == []
    assert [change.summary for change in rx.diff(rx.parse(a)["f"], rx.parse(b)["h"])] == ["`5.0` → `4.0`"]
    with pytest.raises(rx.Error, match="neither module has a function `mian`; did you mean `main`"):
        changes(a, b, function="mian")


def longest(a, b):
    row = [0] * (len(b) + 1)
    for x in a:
        above, row = row, [0]
        for j, y in enumerate(b):
            row.append(above[j] + 1 if x == y else max(above[j + 1], row[j]))
    return row[-1]


@pytest.mark.parametrize("window", [5, 1000])
def test_common_subsequences(window, monkeypatch):
    monkeypatch.setattr(lcs, "_WINDOW", window)
    rng = random.Random(0)
    for _ in range(200):
        a, b = (rng.choices("abcd", k=rng.randrange(30)) for _ in range(2))
        pairs = lcs.common(a, b)
        assert all(a[i] == b[j] for i, j in pairs)
        assert all(p[0] < q[0] and p[1] < q[1] for p, q in zip(pairs, pairs[1:], strict=False))
        assert window == 5 or len(pairs) == longest(a, b)
