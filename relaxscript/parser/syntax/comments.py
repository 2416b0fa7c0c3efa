"""Hands out each comment of a file once, to the statement that it stands above or beside."""

from __future__ import annotations

import sys
from bisect import bisect_right
from typing import NamedTuple

from relaxscript.ir import Comments


class Comment(NamedTuple):
    # The comment's offset. For one that follows code on its line, the offset at which that code ends.
    anchor: int
    text: str
    beside: bool


class CommentQueue:
    """Comments in source order. A caller must store what it takes; skipped comments go to the next caller."""

    def __init__(self, comments: list[Comment]) -> None:
        self._waiting = comments[::-1]

    def take(self, end: int) -> Comments | None:
        """The comments up to and beside a statement that ends at `end`."""
        waiting = self._waiting
        if not waiting or waiting[-1].anchor > end:
            return None
        taken = self._pop(end)
        beside = taken.pop().text if taken[-1].beside and taken[-1].anchor == end else None
        return Comments(tuple(comment.text for comment in taken), beside)

    def lines(self, end: int = sys.maxsize) -> tuple[str, ...]:
        return tuple(comment.text for comment in self._pop(end))

    def split(self, end: int) -> CommentQueue:
        """A queue of its own for the comments up to `end`."""
        return CommentQueue(self._pop(end))

    def _pop(self, end: int) -> list[Comment]:
        cut = bisect_right(self._waiting, -end - 1, key=lambda comment: -comment.anchor)
        taken = self._waiting[cut:][::-1]
        del self._waiting[cut:]
        return taken
