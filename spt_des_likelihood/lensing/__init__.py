"""The shear of a halo, and the likelihood of its lensing mass."""
