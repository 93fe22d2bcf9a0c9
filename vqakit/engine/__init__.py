"""Running models: batching, evaluation, validation, training, extraction and background jobs."""
