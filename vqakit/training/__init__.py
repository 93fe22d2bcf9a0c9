"""Training models and extracting features."""
