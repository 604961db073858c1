"""`calibrate contamination`: the share of sources that are cluster members."""
