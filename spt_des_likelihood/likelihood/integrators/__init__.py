"""The integral over mass and intrinsic scatter (B Eq. 52), for any set of observables."""
