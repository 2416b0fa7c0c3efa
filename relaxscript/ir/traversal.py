"""Walking and rewriting any node, by the roles of its fields."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from relaxscript.ir.node import Node, Var, Variable, roles
from relaxscript.ir.types import Type


def walk(root: Any) -> Iterator[Node]:
    """Every node in a node, tuple or mapping, parents first and in order, without recursion.

    Types and the uses of variables are yielded but not entered. Where a variable is defined, what
    it holds (its type, a buffer's shape) follows it.
    """
    stack = [root]
    while stack:
        item = stack.pop()
        if isinstance(item, Node):
            yield item
            if not isinstance(item, Variable | Type):
                for name, binder in reversed(roles(type(item))):
                    value = getattr(item, name)
                    if binder and value is not None:
                        for var in reversed(value if isinstance(value, tuple) else (value,)):
                            stack.extend(getattr(var, part) for part, _ in reversed(roles(type(var))))
                            stack.append(var)
                    else:
                        stack.append(value)
        elif isinstance(item, tuple | list):
            stack.extend(reversed(item))
        elif isinstance(item, dict):
            stack.extend(reversed(item.values()))


def variables_in(root: Any) -> tuple[Var, ...]:
    """Each variable that appears in `root`, types included, once and in order."""
    found: dict[Var, None] = {}
    for item in walk(root):
        if isinstance(item, Var):
            found[item] = None
        elif isinstance(item, Type):
            found.update(dict.fromkeys(item.variables))
    return tuple(found)


def rewrite(root: Any, change: Callable[[Node], Node | None]) -> Any:
    """`root` with each node for which `change` gives a replacement replaced, outermost first.

    Variables and types are offered but not entered. Nothing is re-inferred: that is the builder's job.
    """
    if isinstance(root, Node):
        changed = change(root)
        if changed is not None:
            return changed
        if isinstance(root, Variable | Type):
            return root
        parts = {name: rewrite(getattr(root, name), change) for name, _ in roles(type(root))}
        same = all(part is getattr(root, name) for name, part in parts.items())
        return root if same else replace(root, **parts)  # type: ignore[type-var]
    if isinstance(root, tuple):
        items = tuple(rewrite(item, change) for item in root)
        return root if all(new is old for new, old in zip(items, root, strict=True)) else items
    if isinstance(root, Mapping) and root:
        return {key: rewrite(value, change) for key, value in root.items()}
    return root
