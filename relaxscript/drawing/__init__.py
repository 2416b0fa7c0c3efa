"""Draws dataflow graphs: `flow` finds the boxes and arrows, `folding` the layers, and `dot` writes DOT."""

from relaxscript.drawing.dot import draw

__all__ = ["draw"]
