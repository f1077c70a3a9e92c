"""A render as segments on disk: making them, resuming from them, and joining them."""
