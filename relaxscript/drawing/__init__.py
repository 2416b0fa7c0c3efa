"""Pictures: `flow` finds the boxes and arrows, `folding` the layers, and `dot` writes them."""

from relaxscript.drawing.dot import draw

__all__ = ["draw"]
