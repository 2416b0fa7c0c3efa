"""Runs Relax functions: `code` flattens one, `planning` specialises it, and `machine` runs the plans."""
