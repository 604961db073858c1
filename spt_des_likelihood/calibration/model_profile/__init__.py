"""`model-profile`: the average matter profile of simulated halos."""
