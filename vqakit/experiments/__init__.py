"""What takes several runs: aligning, comparing, tables of results, checkpoints and votes."""
