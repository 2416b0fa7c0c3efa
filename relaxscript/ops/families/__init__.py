"""The ops' records, in a file for each family."""
