"""Audio tracks: indexing them, choosing their codec, and copying or encoding them."""
