"""The builtins of TVM's virtual machine."""
