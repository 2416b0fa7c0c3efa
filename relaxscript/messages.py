"""Counts and lists, as messages spell them."""

from collections.abc import Iterable, Sequence


def count(number: int, noun: str) -> str:
    """Such as "1 file" or "1,024 files"."""
    return f"{number:,} {noun}{'s' * (number != 1)}"


def listed(names: Iterable[str], most: int = 8) -> str:
    """The first few names, each once, such as "a, b, ..."."""
    distinct = list(dict.fromkeys(names))
    return ", ".join(distinct[:most] + ["..."] * (len(distinct) > most))


def first_of(names: Sequence[str], most: int) -> str:
    """The first few names and the count of the rest, such as "a, b and 7 more"."""
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)


def series(items: Iterable[str], conjunction: str = "and") -> str:
    """All the items, such as "a, b and c". There must be at least one."""
    *others, last = items
    return f"{', '.join(others)} {conjunction} {last}" if others else last
