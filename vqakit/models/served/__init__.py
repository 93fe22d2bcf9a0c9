"""Models behind an OpenAI-compatible endpoint. Nothing here needs torch."""
