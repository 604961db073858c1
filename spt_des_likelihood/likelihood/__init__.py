"""The likelihood of B Eq. 55, and the two integrators that evaluate it."""
