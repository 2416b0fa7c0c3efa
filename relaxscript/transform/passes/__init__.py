"""The passes, in a file each."""
