"""Facts about the IR, which the builder, the interpreter, the passes and `check` share."""
