"""Python and Markdown files, clients with few capabilities, and requests that typing overtakes."""

from lsprotocol import types
from support.hosts import TESTS, module, relax

EVERYTHING = types.Range(types.Position(0, 0), types.Position(999, 0))
TYPE = 'R.Tensor((3,), "float32")'


def test_errors_are_only_those_of_scripts(editor):
    meant = f"with pytest.raises(E):\n{relax(value='meant', indent=4)}"
    editor.open(f"{TESTS}broken(python\n{relax(value='R.exp(typo)')}{meant}", "python")
    assert [editor.under(found.range) for found in editor.diagnostics()] == ["typo"]
    assert editor.open("print('no script')\n", "python").diagnostics() == []


def test_markdown_is_served_too(editor):
    editor.open(f"# Café\n\n```python\n{relax(value='R.exp(typo)')}```\n", "markdown")
    assert [editor.under(found.range) for found in editor.diagnostics()] == ["typo"]


def test_types_inside_scripts_and_silence_outside(editor):
    editor.open(TESTS.replace("R.exp(x)", "R.exp($x)"), "python")
    assert f"x: {TYPE}" in editor.ask("hover").contents.value
    assert [hint.label for hint in editor.ask("inlayHint", range=EVERYTHING)] == [f": {TYPE}"] * 3
    assert editor.ask("rename", new_name="z") is None
    assert editor.ask("formatting", options=types.FormattingOptions(4, True)) is None
    editor.change(TESTS + "    R.add$(x)\n")
    assert [editor.ask(request) for request in ("hover", "completion", "signatureHelp")] == [None] * 3


def test_completion_follows_aliases_and_continues_a_script(editor):
    start = "from tvm.script import relax as Q\nrun()\n" + relax().replace("R.", "Q.")
    editor.open(start.replace("Q.exp(x)", "Q.$"), "python")
    assert "nn.relu" in [item.label for item in editor.ask("completion")]
    editor.change(start.replace("return y", "$") + "run()\n")
    assert {"x", "y"} <= {item.label for item in editor.ask("completion")}


def test_a_completion_survives_further_typing(editor):
    editor.open(relax(value="R.$"))

    async def ask_and_type_on():
        params = types.CompletionParams(editor.document, editor.cursor)
        answer = editor.client.protocol.send_request_async(types.TEXT_DOCUMENT_COMPLETION, params)
        editor.change(relax(value="R.ex$"))
        return await answer

    assert "exp" in [item.label for item in editor.wait(ask_and_type_on())]


def test_the_embedded_server_does_not_compete_with_pythons_tools(start_editor):
    offered = start_editor(options=["--embedded"]).offered
    assert offered.hover_provider and offered.inlay_hint_provider and offered.completion_provider
    assert not (
        offered.document_formatting_provider or offered.rename_provider or offered.document_symbol_provider
    )


def test_a_client_without_capabilities_gets_plain_answers(start_editor):
    editor = start_editor(capabilities=types.ClientCapabilities()).open(module(value="R.add(x, $x)"))
    assert editor.ask("hover").contents == types.MarkupContent(types.MarkupKind.PlainText, f"x: {TYPE}")
    (signature,) = editor.ask("signatureHelp").signatures
    assert [parameter.label.partition(":")[0] for parameter in signature.parameters] == ["x1", "x2"]
    assert [(each.name, each.container_name) for each in editor.ask("documentSymbol")] == [
        ("Module", None),
        ("main", "Module"),
    ]
    editor.change(module(value="R.$"))
    assert {type(item.documentation) for item in editor.ask("completion")} <= {str, type(None)}
    editor.change(relax() + relax())
    (found,) = editor.diagnostics()
    assert found.related_information is None and found.message.endswith("line 2: first defined here")
