"""`calibrate shear`: each cluster's profile, from a source catalogue."""
