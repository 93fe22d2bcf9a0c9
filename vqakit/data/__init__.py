"""Data sets: their readers, and the stores that give images and features on demand."""
