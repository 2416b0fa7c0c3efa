"""All that turns results into output: text for terminals, JSON and CI annotations."""
