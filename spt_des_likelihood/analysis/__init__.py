"""What is done with a likelihood once it exists: fits, sampling, chains and masses."""
