"""The optional ways to make a frame, in place of the one pass of the network."""
