import pytest
from support.cli import BROKEN, CLEAN, UNTIDY

import relaxscript as rx
from relaxscript.testing import assert_round_trip, round_trip


def test_it_takes_text_a_path_a_module_or_a_function(tmp_path):
    (path := tmp_path / "a.rx").write_text(UNTIDY, "utf-8")
    module = rx.parse(UNTIDY)
    for script in (UNTIDY, path, str(path), module, module["main"]):
        assert assert_round_trip(script).script() == CLEAN


def test_anything_else_is_refused():
    with pytest.raises(TypeError, match="a module or a function, found bytes"):
        assert_round_trip(CLEAN.encode())


def test_an_error_is_a_failure_with_its_place():
    with pytest.raises(AssertionError, match="<string>:3:9: shape-mismatch"):
        assert_round_trip(BROKEN)


def test_text_that_is_no_fixed_point_fails(monkeypatch):
    monkeypatch.setattr(round_trip, "abridged_script", lambda *_, **__: UNTIDY)
    with pytest.raises(AssertionError, match="changes when printed again"):
        assert_round_trip(CLEAN)


@pytest.mark.parametrize(
    "docstring", ['"# no comment"', "'''it's \"\"\"\n    # none\n    '''", r'"\" # none"']
)
def test_a_hash_in_a_string_is_no_comment(docstring):
    text = UNTIDY.replace("  y =", f"  {docstring}\n  R.func_attr({{'k': '#\\x41'}})\n  y =")
    assert "# café" in assert_round_trip(text).script()


def test_one_of_two_equal_comments_cannot_be_lost(monkeypatch):
    monkeypatch.setattr(round_trip, "abridged_script", lambda *_, **__: CLEAN)
    with pytest.raises(
        AssertionError, match="<string>:5:1: round-trip: the canonical text lacks this comment"
    ):
        assert_round_trip(CLEAN + "# café\n")
