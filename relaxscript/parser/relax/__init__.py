"""Reads `@R.function` functions."""
