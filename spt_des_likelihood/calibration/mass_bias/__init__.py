"""`calibrate mass-bias`: the lensing mass against the true one, from simulated halos."""
