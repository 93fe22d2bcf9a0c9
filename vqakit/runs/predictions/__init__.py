"""Reading prediction files, and joining them to their questions."""
