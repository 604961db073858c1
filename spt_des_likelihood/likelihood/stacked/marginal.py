"""The likelihood of stacks, with every cluster's lensing mass integrated out: S Eq. 31 and 40.

A stack's residual from the model is a sum over clusters, whose masses are independent. Its mean and
covariance over the masses are therefore sums of one-dimensional integrals, and its distribution is
close to normal. That turns the n-dimensional integral of S Eq. 40 into a Gaussian one.

Residuals are counted in units of their shape noise. This applies the Jacobian of S Eq. 34, which is
that noise when the ellipticities are counted in units of theirs.
"""

from typing import NamedTuple

import numpy as np

from spt_des_likelihood.integration.integrand import write_cholesky
from spt_des_likelihood.numerics.arrays import Floats, Integers
from spt_des_likelihood.numerics.simd.jit import kernel


class Members(NamedTuple):
    """The lenses of all stacks, and their annuli in the same order."""

    stack: Integers
    first_annulus: Integers  #: (lenses + 1,)
    shear: Floats
    variance: Floats
    shape: tuple[int, int]  #: the numbers of stacks and of radial bins


class Nodes(NamedTuple):
    """Some lensing masses for each lens. The first axis runs over those."""

    probability: Floats  #: (nodes, lenses)
    scale: Floats  #: (nodes, lenses); multiplies the coefficients of the lens's annuli
    ring: Integers  #: (nodes, annuli)
    predicted: Floats  #: (nodes, annuli): the model's g_t


class StackResiduals(NamedTuple):
    """Of sums of coefficient x (g_t - model). Each has shape (stacks, radial bins, ...)."""

    mean: Floats
    covariance: Floats  #: from the masses; the lower triangle
    noise: Floats  #: the variance from shape noise


class StackFit(NamedTuple):
    """Stacks against the model. Each has shape (stacks, radial bins), and is 0 for an empty bin."""

    #: Data less model, in units of the shape noise.
    pulls: Floats
    #: The same, made independent and of unit variance under the noise and the masses together.
    whitened: Floats
    #: ln of the factor by which the masses widen each whitened residual.
    ln_widening: Floats

    @property
    def chi_squared(self) -> Floats:
        """Each stack's sum of squared whitened residuals."""
        return np.einsum("sr,sr->s", self.whitened, self.whitened)

    @property
    def ln_likelihood(self) -> Floats:
        """ln <exp(-chi^2 / 2)> over the masses for each stack, where chi^2 counts shape noise alone."""
        return -0.5 * self.chi_squared - self.ln_widening.sum(axis=1)


@kernel
def _residual_moments(members: Members, coefficient: Floats, nodes: Nodes) -> StackResiduals:
    """The mean and covariance over `nodes` of each ring's sum of scale x coefficient x (g_t - model)."""
    _, rings = shape = members.shape
    total = StackResiduals(np.zeros(shape), np.zeros((*shape, rings)), np.zeros(shape))
    residual, mean = np.empty((len(nodes.probability), rings)), np.empty(rings)
    for lens, stack in enumerate(members.stack):
        residual[:], mean[:] = 0.0, 0.0
        for node in range(len(residual)):
            probability, scale = nodes.probability[node, lens], nodes.scale[node, lens]
            for annulus in range(members.first_annulus[lens], members.first_annulus[lens + 1]):
                ring, factor = nodes.ring[node, annulus], scale * coefficient[annulus]
                residual[node, ring] += factor * (members.shear[annulus] - nodes.predicted[node, annulus])
                total.noise[stack, ring] += probability * factor * factor * members.variance[annulus]
            for ring in range(rings):
                mean[ring] += probability * residual[node, ring]
        for ring in range(rings):
            total.mean[stack, ring] += mean[ring]
        for node in range(len(residual)):
            for ring in range(rings):
                residual[node, ring] -= mean[ring]
                weighted = nodes.probability[node, lens] * residual[node, ring]
                for other in range(ring + 1):
                    total.covariance[stack, ring, other] += weighted * residual[node, other]
    return total


@kernel
def marginalised(members: Members, coefficient: Floats, nodes: Nodes, noise_floor: float) -> StackFit:
    """whitened = L^-1 pulls and ln_widening = ln diag(L), for L L^T = 1 + covariance in units of noise.

    `noise_floor` times a stack's mean noise variance is added to each of its bins'.
    """
    residuals = _residual_moments(members, coefficient, nodes)
    stacks, rings = shape = members.shape
    fit = StackFit(np.empty(shape), np.empty(shape), np.empty(shape))
    covariance, factor, every_ring = np.empty((rings, rings)), np.empty((rings, rings)), np.arange(rings)
    for stack in range(stacks):
        noise = residuals.noise[stack]
        per_noise = 1 / np.sqrt(noise + noise_floor * noise.mean() + 1e-300)
        for ring in range(rings):
            for other in range(ring + 1):
                from_masses = residuals.covariance[stack, ring, other] * per_noise[ring] * per_noise[other]
                covariance[ring, other] = from_masses + (ring == other)
        write_cholesky(covariance, every_ring, factor)
        for ring in range(rings):
            remainder = fit.pulls[stack, ring] = residuals.mean[stack, ring] * per_noise[ring]
            for other in range(ring):
                remainder -= factor[ring, other] * fit.whitened[stack, other]
            fit.whitened[stack, ring] = remainder / factor[ring, ring]
            fit.ln_widening[stack, ring] = np.log(factor[ring, ring])
    return fit
