"""The HTML report on a chain."""
