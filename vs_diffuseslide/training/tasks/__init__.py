"""What each network learns from: a task draws a batch and gives its losses."""
