"""Audio tracks: indexing them, choosing their codec, and following a speed ramp."""
