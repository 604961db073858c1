"""Keys, and the secret map between the values that a user sees and the true ones."""
