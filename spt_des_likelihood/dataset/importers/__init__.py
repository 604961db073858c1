"""Turn published files into datasets: one file for each sample."""
