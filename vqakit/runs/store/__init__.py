"""A run's folder on disk. Nothing here imports the Run."""
