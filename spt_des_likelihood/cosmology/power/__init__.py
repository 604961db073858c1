"""The linear power spectrum and sigma(M, z), from CAMB or its emulator."""
