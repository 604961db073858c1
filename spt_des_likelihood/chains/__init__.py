"""Read and unblind the chains that CosmoSIS writes."""
