"""Training the bundled model. Takes frames as arrays, never files."""
