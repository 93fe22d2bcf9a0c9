"""One reader for each program that writes a model's replies."""
