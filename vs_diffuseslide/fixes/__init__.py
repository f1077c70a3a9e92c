"""An editor's fixes: what they say, how they are read, and the timelines they need. No torch."""
