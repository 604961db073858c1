"""A slow, plain twin of the likelihood. It shares no formula with the package.

Distances come from astropy, the NFW profile from colossus, and every integral is a dense sum.
Only the table of the mass function is the package's; test_cosmology.py checks that.
"""

from collections import defaultdict
from functools import cache
from itertools import pairwise

import numpy as np
from astropy import constants, units
from astropy.cosmology import FlatLambdaCDM, w0waCDM
from colossus.halo.profile_nfw import NFWProfile
from scipy.interpolate import BarycentricInterpolator, CubicSpline
from scipy.special import ndtr

from spt_des_likelihood.cosmology.grids import MASSES, REDSHIFTS
from spt_des_likelihood.cosmology.solver import CosmologySolver

FIDUCIAL = FlatLambdaCDM(H0=100, Om0=0.3)


class norm:
    """As in scipy.stats, whose checks of the arguments would take most of the twin's time."""

    @staticmethod
    def logpdf(x, mean=0.0, width=1.0):
        return -0.5 * ((x - mean) / width) ** 2 - np.log(width * np.sqrt(2 * np.pi))

    @staticmethod
    def pdf(x, mean=0.0, width=1.0):
        return np.exp(-0.5 * ((x - mean) / width) ** 2) / (width * np.sqrt(2 * np.pi))

    @staticmethod
    def sf(x, mean=0.0, width=1.0):
        return ndtr((mean - x) / width)


def astropy_cosmology(values):
    values = {"w": -1, "wa": 0, "omega_k": 0} | values
    h, mnu = values["h0"], values["mnu"]
    options = {"H0": 100 * h, "w0": values["w"], "wa": values["wa"], "Tcmb0": 2.7255, "Neff": 3.044}
    options["m_nu"] = [0, 0, mnu] * units.eV
    rough = w0waCDM(Om0=0.3, Ode0=0.7, **options)
    massless = w0waCDM(Om0=0.3, Ode0=0.7, **(options | {"m_nu": 0 * units.eV}))
    cold = values["omega_m"] - (rough.Onu0 - massless.Onu0)
    return w0waCDM(Om0=cold, Ode0=1 - values["omega_k"] - cold - rough.Onu0 - rough.Ogamma0, **options)


def gauss(low, high, count):
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return low + (high - low) * (nodes + 1) / 2, weights * (high - low) / 2


def nfw(mass, radius, critical_density, concentration=3.5):
    """Sigma and Delta Sigma, in any consistent units."""
    scale = (3 * mass / (800 * np.pi * critical_density)) ** (1 / 3) / concentration
    density = mass / (4 * np.pi * scale**3 * NFWProfile.mu(concentration))
    return tuple(density * scale * np.exp(shape(np.log(radius / scale))) for shape in _unit_nfw())


@cache
def _unit_nfw():
    """ln Sigma and ln Delta Sigma against ln (R / r_s), tabulated once because colossus is slow."""
    unit, x = NFWProfile(rhos=1.0, rs=1.0), np.geomspace(1.1e-3, 1e4, 3000)
    return [CubicSpline(np.log(x), np.log(shape(x))) for shape in (unit.surfaceDensity, unit.deltaSigma)]


def scaling(values, ln_mass, x):
    """The mean and the width of a latent."""
    given, m = defaultdict(float, values), ln_mass - np.log(3e14)
    mean = given["ln_amplitude"] + given["redshift_slope"] * x + given["mass_slope"] * m
    mean = mean + given["mass_redshift_slope"] * x * m + given["mass_curvature"] * m**2
    return mean, given["scatter"] * np.exp(
        given["scatter_mass_slope"] * m + given["scatter_redshift_slope"] * x
    )


class BruteForce:
    mass_nodes, second_nodes = 220, 141

    def __init__(self, dataset, values, *, power="emulator"):
        self.dataset, self.values = dataset, values
        self.survey, self.manifest = dataset.survey, dataset.survey.manifest
        self.cosmology = astropy_cosmology(values["cosmological_parameters"])
        self.h = self.cosmology.h
        solution = CosmologySolver(power)(values["cosmological_parameters"])
        table = self.manifest.halos.universe(values, solution.theory).ln_mass_function
        self.ln_mass, self.mass_weight = gauss(np.log(1e13), np.log(1e16), self.mass_nodes)
        self.table = table
        in_mass = BarycentricInterpolator(np.log(MASSES), table)(self.ln_mass)
        self.ln_mass_function = BarycentricInterpolator(np.log1p(REDSHIFTS), in_mass, axis=1)
        self.rho = {"sz_richness": 0, "sz_lensing": 0, "lensing_richness": 0} | values.get(
            "scatter_correlation", {}
        )

    def shear(self, cluster, lensing_mass):
        """The model profile, shape (masses, annuli), and whether the convergence stays below 1."""
        clusters, lensing = self.dataset.clusters, self.survey.des_lensing
        profile = self.dataset.des_profiles.select(self.dataset.des_profiles.cluster == cluster)
        z, richness = clusters.redshift[cluster], clusters.richness[cluster]
        per_arcmin = FIDUCIAL.angular_diameter_distance(z).value * np.pi / 10800
        centring, members = lensing.calibration.miscentering, lensing.calibration.contamination

        widths = np.array([centring.sigma_0, centring.sigma_1]) * (richness / 60) ** (1 / 3)
        if self.manifest.des_lensing.center == "sz":
            beam = 1.3**2 + (centring.kappa * clusters.theta_core_arcmin[cluster]) ** 2
            widths = np.sqrt(widths**2 + (beam / clusters.xi[cluster] ** 2 + (5 / 60) ** 2) * per_arcmin**2)
        core = np.sqrt(np.pi / 2) * widths @ [centring.rho, 1 - centring.rho]

        galaxies = NFWProfile(rhos=1.0, rs=(richness / 60) ** (1 / 3) / 10**members.log_concentration)
        excess = galaxies.surfaceDensity(
            np.maximum(profile.theta_arcmin * per_arcmin, core)
        ) / galaxies.surfaceDensity(1.0)
        bumps = np.exp(-0.5 * (z - np.array(members.redshifts)) ** 2 / members.correlation_length**2)
        excess *= (
            np.exp(members.amplitude_offset + bumps @ members.amplitudes)
            * (richness / 60) ** members.richness_slope
        )

        distance = self.cosmology.angular_diameter_distance(z).value * self.h
        critical = self.cosmology.critical_density(z).to_value("Msun / Mpc3") / self.h**2
        radius = profile.theta_arcmin * np.pi / 10800 * distance
        mass = lensing_mass[:, None]
        surface, contrast = nfw(mass, np.maximum(radius, core), critical)
        contrast = np.where(radius > core, contrast - (core / radius) ** 2 * nfw(mass, core, critical)[1], 0)

        behind = lensing.sources.redshift > z
        ratio = self._distance_ratio(z, lensing.sources.redshift[behind])
        constant = (4 * np.pi * constants.G / constants.c**2).to_value("Mpc / Msun")
        efficiency = (
            constant
            * distance
            * lensing.sources.counts[:, behind]
            @ ratio
            / lensing.sources.counts.sum(axis=1)
        )
        convergence = surface[..., None] * efficiency * (profile.weight > 0)
        reduced = contrast[..., None] * efficiency / (1 - convergence)
        model = (
            (reduced * profile.weight * profile.rescale).sum(axis=-1)
            / profile.weight.sum(axis=1)
            / (1 + excess)
        )
        return profile, model, convergence.max(axis=(1, 2)) < 1

    def _distance_ratio(self, lens, sources):
        grid = np.linspace(0, max(sources.max(), 3), 400)
        comoving = CubicSpline(grid, self.cosmology.inv_efunc(grid)).antiderivative()
        root = np.sqrt(complex(self.cosmology.Ok0)) + 1e-12
        return (np.sinh(root * (comoving(sources) - comoving(lens))) / np.sinh(root * comoving(sources))).real

    def lensing_relation(self, cluster, ln_mass):
        z = self.dataset.clusters.redshift[cluster]
        table, given = self.survey.des_lensing.calibration.mass_bias, self.values["des_lensing"]
        first = np.sign(table.bias_error_1) * np.hypot(table.bias_error_1, 0.02)
        bias = table.ln_bias + given["bias_1"] * first + given["bias_2"] * np.array(table.bias_error_2)
        variance = table.ln_variance + given["scatter"] * np.hypot(table.ln_variance_error, 0.25)
        slope = table.mass_slope + given["bias_slope"] * np.hypot(table.mass_slope_error, 0.018)
        variance_slope = table.variance_slope + given["scatter_slope"] * np.hypot(
            table.variance_slope_error, 0.59
        )
        offset = ln_mass - np.log(2e14)
        mean = np.log(2e14) + np.interp(z, table.redshifts, bias) + slope * offset
        return mean, np.exp((np.interp(z, table.redshifts, variance) + variance_slope * offset) / 2)

    def sz_relation(self, field, z, ln_mass):
        fields, x = self.survey.fields, np.log(self.cosmology.efunc(z) / self.cosmology.efunc(0.6))
        depth = fields.gamma[field] * self.values.get("survey_depth", {}).get(fields.survey[field], 1)
        mean, scatter = scaling(self.values["sz_relation"], ln_mass, x)
        return mean + np.log(depth) + fields.redshift_slope_offset[field] * x, scatter

    def richness_values(self, z):
        wise = z >= (self.manifest.wise_redshift or np.inf)
        return self.values["wise_richness_relation" if wise else "richness_relation"]

    def _richness_factor(self, z, first, second, observed, *, above):
        mean, scatter = scaling(self.richness_values(z), self.ln_mass, np.log((1 + z) / 1.6))
        rho = self.rho["sz_richness"]

        def factor(row):
            intrinsic = np.exp(
                mean[row] + scatter[row] * (rho * first[row][:, None] + np.sqrt(1 - rho**2) * second)
            )
            if self.manifest.richness_noise == "gaussian":
                arguments = observed, intrinsic, intrinsic**0.5
                return norm.sf(*arguments) if above else norm.pdf(*arguments)
            arguments = np.log(observed), np.log(intrinsic), intrinsic**-0.5
            return norm.sf(*arguments) if above else norm.pdf(*arguments) / observed

        return factor

    def _shear_curve(self, cluster):
        grid = np.linspace(np.log(1e10), np.log(1e17), 1500)
        profile, model, weak = self.shear(cluster, np.exp(grid))
        ln_likelihood = norm.logpdf(profile.g_t, model, profile.g_t_error).sum(axis=1)
        weak &= ln_likelihood > ln_likelihood[0] - 1000  # no spline can follow the pole
        return CubicSpline(grid[weak], ln_likelihood[weak])

    def _lensing_factor(self, cluster, first, second):
        curve = self._shear_curve(cluster)
        mean, scatter = self.lensing_relation(cluster, self.ln_mass)
        rho = self.rho
        matrix = [
            [1, rho["sz_richness"], rho["sz_lensing"]],
            [rho["sz_richness"], 1, rho["lensing_richness"]],
            [rho["sz_lensing"], rho["lensing_richness"], 1],
        ]
        on_first, on_second, on_own = np.linalg.cholesky(matrix)[2]
        total, step = np.linspace(-14, 14, 1121, retstep=True)
        pulls = np.linspace(-8, 8, 161)
        smoothing = norm.pdf(total, pulls[:, None], on_own) * step

        def factor(row):
            ln_mass = np.maximum(mean[row] + scatter[row] * total, curve.x[0])
            likelihood = np.exp(curve(np.minimum(ln_mass, curve.x[-1]))) * (ln_mass < curve.x[-1])
            smoothed = CubicSpline(pulls, np.log(smoothing @ likelihood + 1e-300))
            return np.exp(smoothed(np.clip(on_first * first[row][:, None] + on_second * second, -8, 8)))

        return factor

    def density(self, field, z, xi, *, above_xi=False, richness=None, lens=None):
        """d2N / (dxi dz) above the richness cut or, given a `richness`, the density in that too."""
        fields, (mean, scatter) = self.survey.fields, self.sz_relation(field, z, self.ln_mass)
        lowest = np.log(max(self.manifest.zeta_min, xi - 9))
        ln_zeta, zeta_weight = gauss(lowest, np.log(500 if above_xi else xi + 8), 200 if above_xi else 90)
        mean_xi = np.sqrt(np.exp(2 * ln_zeta) + 3)
        detection = zeta_weight * (norm.sf(xi, mean_xi) if above_xi else norm.pdf(xi, mean_xi))
        first = (ln_zeta - mean[:, None]) / scatter[:, None]
        second, step = np.linspace(-7, 7, 71 if above_xi else self.second_nodes, retstep=True)

        factors = []
        if richness is not None:
            factors.append(self._richness_factor(z, first, second, richness, above=False))
        elif (cut := fields.richness_cut[field]) >= 0:
            cuts = self.survey.richness_cuts
            factors.append(
                self._richness_factor(
                    z, first, second, np.interp(z, cuts.redshift, cuts.minimum[cut]), above=True
                )
            )
        if lens is not None:
            factors.append(self._lensing_factor(lens, first, second))

        outer = (
            (self.mass_weight * np.exp(self.ln_mass_function(np.log1p(z))))[:, None]
            * detection
            * norm.pdf(first)
            / scatter[:, None]
        )
        total, second_weight = 0.0, np.ones((len(ln_zeta), 1)) * norm.pdf(second) * step
        for row in np.flatnonzero(outer.sum(axis=1) > 1e-13 * outer.sum()):
            inner = second_weight
            for factor in factors:
                inner = inner * factor(row)
            total += outer[row] @ inner.sum(axis=1)
        volume = self.cosmology.differential_comoving_volume(z).to_value("Mpc3 / deg2") * self.h**3
        return total * volume * fields.area_deg2[field]

    def cluster_terms(self, cluster, follow_up=("richness", "des")):
        """The cluster's abundance and mass-calibration terms."""
        clusters = self.dataset.clusters
        where = clusters.field[cluster], clusters.redshift[cluster], clusters.xi[cluster]
        richness = clusters.richness[cluster]
        joint = self.density(
            *where,
            richness=richness if "richness" in follow_up and np.isfinite(richness) else None,
            lens=cluster if "des" in follow_up and cluster in self.dataset.des_profiles.cluster else None,
        )
        selected = self.density(*where)
        return np.log(selected), np.log(joint / selected)

    def field_count(self, field, edges):
        """`edges` are the redshifts between which the integrand is smooth."""
        xi_min = self.survey.fields.xi_min[field]
        rules = [gauss(low, high, 7) for low, high in pairwise(edges)]
        return sum(
            weight * self.density(field, z, xi_min, above_xi=True)
            for rule in rules
            for z, weight in zip(*rule, strict=True)
        )
