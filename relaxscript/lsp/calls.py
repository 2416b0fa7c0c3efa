"""Signature help: what the call around the cursor takes, and which argument is being written."""

from __future__ import annotations

from lsprotocol import types

from relaxscript.lsp.cursor import OpenCall
from relaxscript.lsp.snapshot import Snapshot
from relaxscript.lsp.vocabulary import Parameter, Signature, signature
from relaxscript.parser.compat import spellings


def signature_of(snapshot: Snapshot, call: OpenCall) -> Signature | None:
    callee = snapshot.builtin(call.callee)
    if callee is None and (symbol := snapshot.look_up(call.callee, call.callee_start)):
        callee = symbol.definition.meaning
    return signature(callee, snapshot.module)


def active_parameter(called: Signature, call: OpenCall) -> Parameter | None:
    if keyword := call.keywords[-1]:
        name = spellings.KEYWORDS.get(keyword, keyword)
        return next((p for p in called.parameters if p.name == name or p.label.startswith("**")), None)
    if any(call.keywords):
        return None
    for index, parameter in enumerate(called.parameters):
        if index == len(call.keywords) - 1 or parameter.label.startswith("*"):
            return parameter if parameter.label != "*" and not parameter.label.startswith("**") else None
    return None


def signature_help(snapshot: Snapshot, offset: int) -> types.SignatureHelp | None:
    call = snapshot.cursor(offset).call()
    called = call and signature_of(snapshot, call)
    if not call or not called:
        return None
    units, active = snapshot.positions.codec.client_num_units, active_parameter(called, call)
    parameters, start = [], units(called.name) + 1
    for parameter in called.parameters:
        end = start + units(parameter.label)
        parameters.append(types.ParameterInformation((start, end), parameter.description or None))
        start = end + len(", ")
    summary = types.MarkupContent(types.MarkupKind.Markdown, called.summary) if called.summary else None
    # A number past the last parameter marks none of them.
    index = next((i for i, parameter in enumerate(called.parameters) if parameter is active), len(parameters))
    return types.SignatureHelp([types.SignatureInformation(called.label, summary, parameters)], 0, index)
