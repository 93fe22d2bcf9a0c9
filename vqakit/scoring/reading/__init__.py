"""Reading the answer from a reply."""
