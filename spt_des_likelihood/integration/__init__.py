"""Integrate over each cluster's mass and latents (B Eq. 52). Nothing here knows an observable by name.

With m = ln(M / PIVOT_MASS), a sightline's integral is

    I = Int dm n(m) Int dx_1 ... dx_k Normal(x | mean(m), covariance(m)) L_1(x_1) ... L_k(x_k),

where n is dn/dln M, and each `Term` brings a latent x_i, its relation to the mass and its likelihood L_i.
"""
