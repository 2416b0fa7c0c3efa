"""Builds the syntax tree. Lark calls the function named after each alternative of relax.lark that it reduces.

`parts` holds a value for every symbol of the alternative, punctuation included.
"""

from operator import itemgetter
from typing import Any

from relaxscript.ir.text import PRECEDENCE
from relaxscript.parser.syntax import tree as s
from relaxscript.parser.syntax.tree import Token

Parts = list[Any]
_PRECEDENCE = PRECEDENCE | dict.fromkeys(("is", "is not", "in", "not in"), PRECEDENCE["=="])

first = itemgetter(0)
second = itemgetter(1)
third = itemgetter(2)
last = itemgetter(-1)
one = whole = list


def empty(parts: Parts) -> Parts:
    return []


def nothing(parts: Parts) -> None:
    return None


def pair(parts: Parts) -> Parts:
    return parts[::2]


def append(parts: Parts) -> Any:
    parts[0].append(parts[-1])
    return parts[0]


def extend(parts: Parts) -> Any:
    parts[0] += parts[1:]
    return parts[0]


def assign(parts: Parts) -> s.Assign:
    target, _, value, newline = parts
    return s.Assign(target, None, value, target.start, newline.start)


def annotated_assign(parts: Parts) -> s.Assign:
    name, annotation = parts[0], parts[-4 if len(parts) > 4 else 1]
    return s.Assign(name, annotation, parts[-2], name.start, parts[-1].start)


def declaration(parts: Parts) -> s.Declaration:
    name, _, annotation, newline = parts
    return s.Declaration(name, annotation, name.start, newline.start)


def augmented_assign(parts: Parts) -> s.AugmentedAssign:
    target, op, value, newline = parts
    return s.AugmentedAssign(target, op.text[:-1], value, target.start, newline.start)


def evaluate(parts: Parts) -> s.Simple:
    return s.Simple("", parts[0], parts[0].start, parts[1].start)


def _keyword_statement(parts: Parts) -> s.Simple:
    return s.Simple(parts[0].text, parts[1] if len(parts) > 2 else None, parts[0].start, parts[-1].start)


return_ = assert_ = jump = decorator = _keyword_statement


def import_(parts: Parts) -> s.Import:
    aliases = next(part for part in parts if type(part) is list)
    return s.Import(
        parts[1].text if parts[0].text == "from" else None, aliases, parts[0].start, parts[-1].start
    )


def broken(parts: Parts) -> s.Broken:
    return s.Broken(parts[0].start, parts[0].end)


def block(statements: list[s.Statement]) -> list[s.Statement]:
    """The statements of a block, with decorators moved into what they decorate."""
    merged: list[s.Statement] = []
    decorators: list[s.Simple] = []
    for statement in statements:
        if type(statement) is s.Simple and statement.keyword == "@":
            decorators.append(statement)
        elif not decorators:
            merged.append(statement)
        elif isinstance(statement, s.Definition | s.Class | s.Broken):
            merged.append(statement._replace(decorators=decorators))
            decorators = []
        else:
            merged += [*decorators, statement]
            decorators = []
    return [*merged, *decorators]


def suite(parts: Parts) -> tuple[list[s.Statement], int]:
    return block(parts[3]), parts[1].start


def inline_suite(parts: Parts) -> tuple[list[s.Statement], int]:
    return [parts[1]], parts[0].end


def definition(parts: Parts) -> s.Definition:
    body, end = parts[-1]
    returns = parts[7] if len(parts) > 7 else None
    return s.Definition(parts[1], parts[2], parts[4], returns, [], body, parts[0].start, end)


def class_(parts: Parts) -> s.Class:
    body, end = parts[-1]
    return s.Class(parts[1], [], body, parts[0].start, end)


def with_(parts: Parts) -> s.With:
    body, end = parts[-1]
    items = [item for written in parts[1] for item in _with_items(written)]
    return s.With(items, body, parts[0].start, end)


def _with_items(item: s.Alias) -> list[s.Alias]:
    """Python's formatters put a long header in parentheses, which make no tuple there."""
    value = item.value
    if type(value) is s.Grouped:
        return _with_items(item._replace(value=value.inner))
    if type(value) is s.Display and value.kind == "tuple" and value.items and not item.name:
        return [s.Alias(each, None) for each in value.items]
    return [item]


def for_(parts: Parts) -> s.Loop:
    body, end = parts[-1]
    return s.Loop(parts[1], parts[3], body, parts[0].start, end)


def while_(parts: Parts) -> s.Loop:
    body, end = parts[-1]
    return s.Loop(None, parts[1], body, parts[0].start, end)


def if_(parts: Parts) -> s.If:
    keyword, condition, (body, end), otherwise = parts
    return s.If(condition, body, otherwise, keyword.start, end)


def elif_(parts: Parts) -> s.Else:
    return s.Else([if_(parts)], parts[0].start, parts[0].start)


def else_(parts: Parts) -> s.Else:
    body, end = parts[1]
    return s.Else(body, parts[0].start, end)


def alias(parts: Parts) -> s.Alias:
    return s.Alias(parts[0], parts[2] if len(parts) > 1 else None)


def parameter(parts: Parts) -> s.Parameter:
    return s.Parameter(parts[0], parts[2] if len(parts) > 1 else None, parts[-1].end)


def parameter_with_default(parts: Parts) -> Any:
    return parts[0]._replace(default=parts[2], end=parts[2].end)


def starred_parameter(parts: Parts) -> s.Parameter:
    plain = parts[1] if len(parts) > 1 else parameter(parts)
    return plain._replace(stars=parts[0].text)


def closed_parameters(parts: Parts) -> Any:
    """Extend the last parameter over its comma, so that a comment after the comma belongs to it."""
    listed = parts[0]
    if len(parts) > 1:
        name, annotation, _, default, stars = listed[-1]
        listed[-1] = s.Parameter(name, annotation, parts[1].end, default, stars)
    return listed


def next_parameter(parts: Parts) -> Any:
    closed_parameters(parts)
    return append(parts)


def bare_tuple_value(parts: Parts) -> s.Display:
    return s.Display("tuple", parts[0], parts[0][0].start, parts[0][-1].end)


def bare_single(parts: Parts) -> s.Display:
    return s.Display("tuple", parts[:1], parts[0].start, parts[1].end)


def group(parts: Parts) -> Any:
    """Group a flat chain of operands and operators by precedence. `-x` arrives as the list `[-, x]`."""
    chain = parts[0]
    if type(chain) is not list:
        return chain
    operands: Parts = []
    pending: list[tuple[int, Token, bool]] = []

    def reduce_above(level: int) -> None:
        while pending and pending[-1][0] > level:
            _, op, prefix = pending.pop()
            right = operands.pop()
            if prefix:
                operands.append(s.Unary(op.text, right, op.start, right.end))
            else:
                operands[-1] = s.Binary(op.text, operands[-1], right, operands[-1].start, right.end)

    for index, item in enumerate(chain):
        if index % 2:
            if item.text == "is" and type(after := chain[index + 1]) is list and after[0].text == "not":
                item, chain[index + 1] = Token(item.type, "is not", item.start, after[0].end), after[1]
            item.text = " ".join(item.text.split()) if item.text[0] == "n" else item.text
            level = _PRECEDENCE[item.text]
            reduce_above(level if item.text == "**" else level - 1)
            pending.append((level, item, False))
            continue
        while type(item) is list:
            op, item = item
            pending.append((PRECEDENCE["not" if op.text == "not" else "unary"], op, True))
        operands.append(item)
    reduce_above(0)
    return operands[0]


def conditional(parts: Parts) -> s.Conditional:
    then, condition = group(parts), group(parts[2:])
    return s.Conditional(then, condition, parts[4], then.start, parts[4].end)


def lambda_(parts: Parts) -> s.Lambda:
    return s.Lambda(parts[1] if len(parts) > 3 else [], parts[-1], parts[0].start, parts[-1].end)


def call(parts: Parts) -> s.Call:
    if len(parts) > 4:
        parts[2].append(parts[3])
    return s.Call(parts[0], parts[2], parts[0].start, parts[-1].end)


def subscript(parts: Parts) -> s.Subscript:
    items = parts[2]
    index = items[0] if len(items) == 1 and len(parts) == 4 else bare_tuple_value([items])
    return s.Subscript(parts[0], index, parts[0].start, parts[-1].end)


def attribute(parts: Parts) -> s.Attribute:
    return s.Attribute(parts[0], parts[2], parts[0].start, parts[2].end)


def _display(kind: str, parts: Parts) -> s.Display:
    return s.Display(kind, parts[1] if len(parts) > 2 else [], parts[0].start, parts[-1].end)


def parenthesised(parts: Parts) -> s.Display:
    return _display("tuple", parts)


def grouped(parts: Parts) -> s.Display | s.Grouped:
    return (
        s.Grouped(parts[1][0], parts[0].start, parts[2].end) if len(parts[1]) == 1 else parenthesised(parts)
    )


def list_(parts: Parts) -> s.Display:
    return _display("list", parts)


def dict_(parts: Parts) -> s.Display:
    return _display("dict", parts)


def string(parts: Parts) -> s.String:
    return s.String(parts, parts[0].start, parts[0].end)


def joined_string(parts: Parts) -> s.String:
    parts[0].pieces.append(parts[1])
    return s.String(parts[0].pieces, parts[0].start, parts[1].end)


def keyword(parts: Parts) -> s.Keyword:
    return s.Keyword(parts[0], parts[2], parts[0].start, parts[2].end)


def starred(parts: Parts) -> s.Starred:
    return s.Starred(parts[1], parts[0].start, parts[1].end, parts[0].text)


def comprehension(parts: Parts) -> s.Comprehension:
    condition = group(parts[6:]) if len(parts) > 5 else None
    values = group(parts[4:])
    return s.Comprehension(parts[0], parts[2], values, condition, parts[0].start, (condition or values).end)


def slice_(parts: Parts) -> s.Slice:
    bounds: list[s.Expression | None] = [None]
    for part in parts:
        if type(part) is Token and part.type == "COLON":
            bounds.append(None)
        else:
            bounds[-1] = part
    return s.Slice(bounds, parts[0].start, parts[-1].end)
