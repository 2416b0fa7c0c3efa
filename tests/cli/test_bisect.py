import json

from support.cli import CLEAN, UNTIDY, invoke, write

WRONG = UNTIDY.replace("exp", "tanh")


def bisect(texts, *options):
    for number, text in enumerate(texts):
        write(f"{number:03d}_Pass{number}.py", text)
    return invoke("bisect", ".", *options)


def test_a_clean_compile_exits_with_0():
    result = bisect([CLEAN, CLEAN, UNTIDY], "--random")
    assert (result.exit_code, result.stdout.splitlines()[-1]) == (0, "Every stage agrees.")


def test_the_pass_the_value_and_the_change_are_shown():
    result = bisect([CLEAN, UNTIDY, WRONG, WRONG], "--random")
    assert result.exit_code == 1
    assert result.stdout.startswith("error[broken-stage]: the pass `Pass2` changes the results in `main`\n")
    assert "the first wrong value is `y`" in result.stdout
    assert "`R.exp` → `R.tanh`" in result.stdout
    assert result.stdout.endswith("The first wrong stage is 002_Pass2.py.\n")


def test_json_has_the_cause_first():
    first, *_ = json.loads(bisect([CLEAN, WRONG], "--random", "--format", "json").stdout)
    assert (first["path"], first["code"], first["severity"]) == ("001_Pass1.py", "broken-stage", "error")


def test_all_lists_every_stage():
    lines = bisect([CLEAN, CLEAN, WRONG, "", UNTIDY], "--random", "--all").stdout.splitlines()
    assert [line.split(None, 1)[1] for line in lines[1:5]] == [
        *("the reference        1", "is wrong", "not judged", "agrees")
    ]


def test_a_stage_that_is_not_judged_rules_out_agreement():
    result = bisect([CLEAN, "", UNTIDY], "--random")
    assert result.exit_code == 1
    assert "001_Pass1.py was not judged: the file is empty" in result.stdout
    assert result.stdout.splitlines()[-1].startswith("No verdict")


def test_files_are_taken_in_the_order_given():
    result = invoke("bisect", write("b.rx", CLEAN), write("a.rx", WRONG), "--random")
    assert result.stdout.endswith("The first wrong stage is a.rx.\n")


def test_inputs_are_needed():
    result = bisect([CLEAN, UNTIDY])
    assert result.exit_code == 1
    assert "pass --random" in result.stderr


def test_a_missing_file_is_trouble():
    result = invoke("bisect", "dumps", "--random", "--format", "json")
    assert (result.exit_code, json.loads(result.stdout)[0]["code"]) == (2, "unreadable-file")
