"""Rendering files: in segments that survive a failure, here or on a cluster."""
