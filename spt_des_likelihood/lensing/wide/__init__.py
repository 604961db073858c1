"""Lensing by a wide survey such as DES: shallow, in source bins, about measured centres."""
