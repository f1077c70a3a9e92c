"""Applying an editor's fixes to a clip."""
