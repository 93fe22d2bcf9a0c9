"""People's work on a run: tags, notes, verdicts, corrections and exclusions."""
