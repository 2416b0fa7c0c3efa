"""From text to a syntax tree, through Lark. Nothing here knows what a name means."""
