"""What is particular to each published benchmark, a file for each."""
