"""The dataset format: what it holds, and how it is read, checked, written and imported."""
