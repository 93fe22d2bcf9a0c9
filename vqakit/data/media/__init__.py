"""Images and features, read on demand."""
