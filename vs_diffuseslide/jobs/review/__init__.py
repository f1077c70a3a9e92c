"""What a render tells its user: the moments worth a look, as text, markers and a page."""
