"""Lark's LALR tables for relax.lark, kept as JSON because working them out takes longer than a whole check.

After changing the grammar, run `python -m relaxscript.parser`; a test fails until then.
"""

import json
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from lark import Lark
from lark.grammar import NonTerminal
from lark.parsers.lalr_analysis import IntParseTable, Reduce, Shift
from lark.parsers.lalr_parser_state import ParseConf

from relaxscript.parser.syntax import reductions

GRAMMAR = Path(str(import_module("relaxscript.grammar").__file__)).with_name("relax.lark")
TABLES = GRAMMAR.with_name("relax.tables.json")
STARTS = ["start", "phrase"]


class _Rule:
    """Stands in for Lark's `Rule`, whose `__hash__` is written in Python and would run at every reduction."""

    __slots__ = ("expansion", "origin")

    def __init__(self, origin: str, length: int) -> None:
        self.origin = NonTerminal(origin)
        self.expansion = (None,) * length


class Tables(NamedTuple):
    # The parser's configuration for each start rule.
    configurations: dict[str, ParseConf[int]]
    # Each terminal's regular expression, in the order in which Lark tries them.
    terminals: dict[str, str]


@cache
def load() -> Tables:
    stored = json.loads(TABLES.read_bytes())
    callbacks: Any = {
        _Rule(origin, length): getattr(reductions, name) for origin, length, name in stored["rules"]
    }
    # The tables hold indices into `actions`: a state for a shift, and a negative index for a reduction.
    actions: list[Any] = [(Shift, state) for state in range(len(stored["states"]))]
    actions += [(Reduce, rule) for rule in callbacks]
    symbols = stored["symbols"]
    states: Any = [
        dict(zip(map(symbols.__getitem__, on), map(actions.__getitem__, do), strict=True))
        for on, do in stored["states"]
    ]
    table = IntParseTable(states, stored["starts"], stored["ends"])  # type: ignore[no-untyped-call]
    return Tables({start: ParseConf(table, callbacks, start) for start in STARTS}, stored["terminals"])


def generate() -> str:
    lark = Lark(
        GRAMMAR.read_text("utf-8"), parser="lalr", lexer="basic", start=STARTS, maybe_placeholders=False
    )
    table = lark.parser.parser._parse_table
    rules = {
        rule: (str(rule.origin.name), len(rule.expansion), str(rule.alias or rule.origin.name))
        for rule in lark.rules
    }
    listed = sorted(set(rules.values()))
    symbols = sorted({str(symbol) for row in table.states.values() for symbol in row})
    # Lark numbers its states differently in each process, so they are renumbered as they are reached.
    order = [table.start_states[start] for start in STARTS]
    states = []
    for state in order:
        row = sorted(table.states[state].items())
        order += dict.fromkeys(to for _, (action, to) in row if action is Shift and to not in order)
        steps = [
            order.index(to) if action is Shift else listed.index(rules[to]) - len(listed)
            for _, (action, to) in row
        ]
        states.append([[symbols.index(symbol) for symbol, _ in row], steps])
    parts = {
        "terminals": {
            str(terminal.name): terminal.pattern.to_regexp() for terminal in lark.parser.lexer.terminals
        },
        "starts": {start: order.index(table.start_states[start]) for start in STARTS},
        "ends": {start: order.index(table.end_states[start]) for start in STARTS},
        "symbols": symbols,
        "rules": listed,
        "states": states,
    }
    lines = (f'"{key}":{json.dumps(value, separators=(",", ":"))}' for key, value in parts.items())
    return "{" + ",\n".join(lines) + "}\n"
