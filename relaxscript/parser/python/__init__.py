"""Evaluates the Python that scripts depend on, without running it: constants, macros and helper functions.

`sources.scopes` finds the statement that defines a name, and `constants` evaluates it with the script's own
evaluator. What cannot be evaluated is one of the `unknowns`, whose false alarms `taint` suppresses.
"""
