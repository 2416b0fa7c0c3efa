"""All that turns results into output: text for terminals, JSON, CI annotations and pictures."""
