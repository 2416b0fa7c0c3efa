"""The Python that scripts lean on: constants, macros and helper functions. It is evaluated, and never run."""
