"""The twin for clusters that fit badly. It works in logarithms, and looks far into every tail.

It is slower than `BruteForce.density`, and good to about 0.01.
"""

from functools import cache

import numpy as np
from brute_force import BruteForce, norm, scaling
from scipy.interpolate import BarycentricInterpolator, CubicSpline, make_interp_spline
from scipy.special import log_ndtr, logsumexp, roots_legendre

from spt_des_likelihood.cosmology.grids import MASSES, REDSHIFTS

#: ln of the lightest lensing mass that has any shear.
NO_SHEAR = np.log(1e9)
legendre = cache(roots_legendre)


def rule(low, high, step):
    """Nodes, and ln of their weights."""
    high = max(high, low + 1e-3)
    nodes, weights = legendre(50 * int(np.clip((high - low) / step / 35 + 1, 1, 12)))
    return low + (high - low) * (nodes + 1) / 2, np.log(weights * (high - low) / 2)


def ln_integral_over_mass(ln_integrand):
    """It is sampled more finely, twice, about each peak and wherever else it may matter."""
    points = np.linspace(np.log(1e13), np.log(1e16), 25)
    values = np.array([ln_integrand(each) for each in points])
    for depth in (25, 12):
        padded = np.pad(values, 1, constant_values=-np.inf)
        is_peak = (values >= padded[2:]) & (values >= padded[:-2])
        matters = values > values.max() - depth * np.where(is_peak, 8, 1)
        gaps = np.flatnonzero(matters[1:] | matters[:-1])
        more = (points[gaps] + np.diff(points)[gaps] / 2).tolist()
        order = np.argsort(points := np.append(points, more))
        points, values = points[order], np.append(values, [ln_integrand(each) for each in more])[order]
    fine, ln_weights = rule(points[0], points[-1], 1e-3)
    # A parabola through each three points, so that a steep and distant part cannot spoil the rest.
    first = np.clip(np.abs(fine[:, None] - points).argmin(axis=1) - 1, 0, len(points) - 3)
    pieces = {row: make_interp_spline(points[row : row + 3], values[row : row + 3], 2) for row in set(first)}
    between = np.array([pieces[row](each) for row, each in zip(first, fine, strict=True)])
    return logsumexp(ln_weights + np.minimum(between, np.interp(fine, points, values) + 10))


class FarReaching(BruteForce):
    def cluster_terms(self, cluster):
        """With the cluster's richness, and any DES shear."""
        clusters = self.dataset.clusters
        field, z = clusters.field[cluster], clusters.redshift[cluster]
        volume = self.cosmology.differential_comoving_volume(z).to_value("Mpc3 / deg2") * self.h**3
        cuts = self.survey.richness_cuts
        cut = np.interp(z, cuts.redshift, cuts.minimum[self.survey.fields.richness_cut[field]])
        selected = self._ln_mixture(cluster, cut, is_cut=True)
        joint = self._ln_mixture(cluster, clusters.richness[cluster], is_cut=False)
        return selected + np.log(volume * self.survey.fields.area_deg2[field]), joint - selected

    def _ln_mixture(self, cluster, richness, is_cut):
        given = self.richness_values(self.dataset.clusters.redshift[cluster])
        ordinary = self._ln_integral(cluster, richness, is_cut, 0.0, 0.0)
        if not (share := given.get("outlier_fraction")):
            return ordinary
        others = self._ln_integral(
            cluster, richness, is_cut, given["outlier_shift"], given["outlier_scatter"]
        )
        return logsumexp([ordinary, others], b=[1 - share, share])

    def _ln_noise(self, cluster, richness, is_cut, ln_intrinsic):
        clusters, intrinsic = self.dataset.clusters, np.exp(ln_intrinsic)
        error = np.nan_to_num(clusters.richness_error[cluster])
        if self.manifest.richness_noise == "gaussian":
            seen, mean, width, jacobian = richness, intrinsic, np.sqrt(intrinsic + error**2), 0.0
        else:
            seen, mean, jacobian = np.log(richness), ln_intrinsic, -np.log(richness)
            width = np.sqrt(1 / intrinsic + (error / clusters.richness[cluster]) ** 2)
        return log_ndtr((mean - seen) / width) if is_cut else norm.logpdf(seen, mean, width) + jacobian

    def _ln_integral(self, cluster, richness, is_cut, shift, added_scatter):
        clusters, rho = self.dataset.clusters, self.rho
        field, z, xi = clusters.field[cluster], clusters.redshift[cluster], clusters.xi[cluster]
        at_z = BarycentricInterpolator(np.log1p(REDSHIFTS), self.table, axis=1)(np.log1p(z))
        halos = BarycentricInterpolator(np.log(MASSES), at_z)
        profiles = self.dataset.des_profiles
        shear = self._ln_shear(cluster) if not is_cut and cluster in profiles.cluster else None

        def ln_integrand(ln_mass):
            sz_mean, sz_width = self.sz_relation(field, z, ln_mass)
            mean, intrinsic = scaling(self.richness_values(z), ln_mass, np.log((1 + z) / 1.6))
            mean, width = mean + shift, np.hypot(intrinsic, added_scatter)
            a, b, c = (
                rho["sz_richness"] * intrinsic / width,
                rho["sz_lensing"],
                rho["lensing_richness"] * intrinsic / width,
            )
            factor = np.linalg.cholesky([[1, a, b], [a, 1, c], [b, c, 1]])

            low, high = np.log(max(xi - 30, self.manifest.zeta_min)), np.log(xi + 30)
            low, high = np.clip(sz_mean + sz_width * np.array([-30, 30]), low, high)
            ln_zeta, first_weight = rule(low, high, min(0.7 * sz_width, 1 / xi))
            first = (ln_zeta - sz_mean) / sz_width
            outer = first_weight + norm.logpdf(first) + norm.logpdf(xi, np.sqrt(np.exp(2 * ln_zeta) + 3))
            first, outer = (
                each[outer > outer.max() - 150, None] for each in (first, outer - np.log(sz_width))
            )

            centre = mean + width * factor[1, 0] * first
            low = max(centre.min() - 25 * width, min(-12, centre.min() - 6 * width) if is_cut else -25, -300)
            high = min(centre.max() + 30 * width, 300 if is_cut else np.log(richness) + 3)
            if is_cut:
                low, high = (
                    max(low, centre.min() - 7 * width),
                    min(high, max(centre.max() + 7 * width, np.log(richness) + 1)),
                )
            latent, second_weight = rule(low, high, min(0.7 * width, richness**-0.5))
            second = (latent - centre) / (width * factor[1, 1])
            terms = outer + norm.logpdf(second) - np.log(width * factor[1, 1])
            terms += second_weight + self._ln_noise(cluster, richness, is_cut, latent)
            if shear:
                near = terms >= terms.max() - 250
                pull = (factor[2, 0] * first + factor[2, 1] * second)[near]
                terms = terms[near] + shear(*self.lensing_relation(cluster, ln_mass), pull, factor[2, 2])
            return halos(ln_mass) + terms.max() + np.log(np.exp(terms - terms.max()).sum())

        return ln_integral_over_mass(ln_integrand)

    def _ln_shear(self, cluster):
        """ln of the shear's mean likelihood, over a lensing mass of mean + width (pull + own x normal)."""
        grid = np.linspace(NO_SHEAR, np.log(1e19), 6000)
        profile, model, is_weak = self.shear(cluster, np.exp(grid))
        curve = norm.logpdf(profile.g_t, model, profile.g_t_error).sum(axis=1)
        grid, curve = grid[: is_weak.argmin() or None], curve[: is_weak.argmin() or None]

        def smoothed(mean, width, pull, own):
            pulls = np.linspace(pull.min() - 0.1, pull.max() + 0.1, 50)
            low, high = np.clip(mean + width * (pulls[[0, -1]] + [-30 * own, 40 * own]), NO_SHEAR, grid[-1])
            ln_mass, ln_weight = rule(low, high, min(width * own, 0.03))
            centre = mean + width * pulls
            terms = (
                ln_weight
                + np.interp(ln_mass, grid, curve)
                + norm.logpdf(ln_mass, centre[:, None], width * own)
            )
            unseen = curve[0] + log_ndtr((NO_SHEAR - centre) / (width * own))
            return CubicSpline(pulls, np.logaddexp(logsumexp(terms, axis=1), unseen))(pull)

        return smoothed
