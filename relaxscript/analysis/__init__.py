"""Facts about finished modules, which the interpreter, the passes and `check` share."""
