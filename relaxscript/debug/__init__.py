"""Tools that judge programs by their results."""
