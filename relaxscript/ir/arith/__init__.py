"""The algebra and the bounds of symbolic scalars."""
