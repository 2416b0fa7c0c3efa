"""The spellings of older TVM releases, and what each is today."""
