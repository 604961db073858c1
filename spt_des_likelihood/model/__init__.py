"""How a halo becomes observed data: scaling relations, noise, selection and shear."""
