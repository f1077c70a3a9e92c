"""Reads a file, an image sequence or a script as a progressive clip with exact timestamps."""
