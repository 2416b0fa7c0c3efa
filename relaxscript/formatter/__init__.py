"""Formats scripts: their layout changes, and everything that the author chose stays."""
