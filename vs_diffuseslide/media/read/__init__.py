"""Reading: from a file, numbered pictures or a script to a progressive clip with exact times."""
