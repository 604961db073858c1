"""`calibrate miscentering`: how far measured centres lie from the true ones."""
