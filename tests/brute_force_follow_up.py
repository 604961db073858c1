"""The slow twin again, with pointed lensing in place of DES, and X-ray data in place of richness."""

import numpy as np
from astropy import constants
from brute_force import BruteForce, nfw, norm
from colossus.halo.concentration import concentration
from colossus.halo.mass_defs import changeMassDefinition
from scipy.interpolate import CubicSpline
from scipy.special import log_ndtr, logsumexp

from spt_des_likelihood.cosmology.colossus_state import colossus_cosmology


class PointedTwin(BruteForce):
    def __init__(self, dataset, values, programme):
        super().__init__(dataset, values)
        self.programme, self.pointed = self.survey.programmes[programme], dataset.pointed[programme]
        self.shifts = values.get(f"{programme}_lensing", {})

    def _calibration(self, cluster, name):
        lenses = self.pointed.lenses
        row = lenses.cluster.tolist().index(cluster)
        return getattr(lenses, name)[row] + self.shifts.get(name, 0) * getattr(lenses, f"{name}_error")[row]

    def lensing_relation(self, cluster, ln_mass):
        mean = ln_mass + np.log(self._calibration(cluster, "bias"))
        return mean, np.full(len(mean), self._calibration(cluster, "scatter"))

    def _shear_curve(self, cluster):
        z, m200c = self.dataset.clusters.redshift[cluster], np.geomspace(1e9, 2e16, 500)
        with colossus_cosmology():
            c200c = concentration(m200c, "200c", z, self.programme.concentration)
            mass = changeMassDefinition(m200c, c200c, z, "200c", self.manifest.mass_definition)[0]
        distance = self.cosmology.angular_diameter_distance(z).value * self.h
        critical = self.cosmology.critical_density(z).to_value("Msun / Mpc3") / self.h**2
        constant = (4 * np.pi * constants.G / constants.c**2).to_value("Mpc / Msun")

        ln_likelihood, weak = 0.0, True
        for owner, place, theta, g_t, error in zip(*self.pointed.profiles, strict=True):
            if owner != cluster:
                continue
            sample = self.programme.samples[place]
            ratio = np.maximum(self._distance_ratio(z, np.maximum(sample.redshift, z)), 0)
            beta, beta_squared = (np.average(ratio**power, weights=sample.counts) for power in (1, 2))
            densities = nfw(m200c, theta * np.pi / 10800 * distance, critical, c200c)
            kappa, gamma = np.array(densities) * constant * distance * beta
            model = gamma / (1 - kappa) * (1 + kappa * (beta_squared / beta**2 - 1))
            if sample.magnification.size:
                mu = 1 / ((1 - kappa) ** 2 - gamma**2)
                model *= np.interp(0.3 / beta * (mu - 1) / 2, *sample.magnification)
            ln_likelihood, weak = ln_likelihood + norm.logpdf(g_t, model, error), weak & (kappa + gamma < 1)
        sharp = CubicSpline(np.log(mass[weak]), ln_likelihood[weak])
        if not (noise := self._calibration(cluster, "structure_noise")):
            return sharp

        root, step = np.linspace(*np.sqrt(mass[weak][[0, -1]]), 4000, retstep=True)
        terms = (
            sharp(2 * np.log(root)) + np.log(2 * root * step) + norm.logpdf(root**2, mass[weak, None], noise)
        )
        return CubicSpline(sharp.x, logsumexp(terms, axis=1) - log_ndtr(mass[weak] / noise))

    def mass_calibration(self, cluster):
        clusters = self.dataset.clusters
        where = clusters.field[cluster], clusters.redshift[cluster], clusters.xi[cluster]
        lens = cluster if cluster in self.pointed.lenses.cluster else None
        return np.log(self.density(*where, richness=self._second(cluster), lens=lens) / self.density(*where))

    def _second(self, cluster):
        richness = self.dataset.clusters.richness[cluster]
        return richness if np.isfinite(richness) else None


class XrayTwin(PointedTwin):
    mass_nodes, second_nodes = 400, 401

    def __init__(self, dataset, values, programme):
        super().__init__(dataset, values, programme)
        self.rho |= {
            "sz_richness": self.rho.get("sz_xray", 0),
            "lensing_richness": self.rho.get("lensing_xray", 0),
        }

    def _second(self, cluster):
        rows, table = self.dataset.measurements["xray"]
        names = ("y_x", "y_x_error", "aperture_kpc", "distance_mpc")
        return [table.numbers(name)[rows == cluster].item() for name in names] if cluster in rows else None

    def _richness_factor(self, z, first, second, observed, *, above):
        (y_x, error, aperture, distance), relation = observed, self.values["xray_relation"]
        mass, rho = np.exp(self.ln_mass), self.rho["sz_richness"]
        scale = (
            1e14 * 0.7**1.5 * relation["amplitude"] * self.cosmology.efunc(z) ** relation["redshift_slope"]
        )
        median = 3 * (self.h / 0.7) ** -2.5 * (mass / scale) ** (1 / relation["mass_slope"])
        critical = self.cosmology.critical_density(z).to_value("Msun / kpc3")
        r500 = (3 * mass / self.h / (4 * np.pi * 500 * critical)) ** (1 / 3)
        stretch = distance / self.cosmology.angular_diameter_distance(z).value
        median *= (aperture / (stretch * r500)) ** relation["aperture_slope"] * stretch**2.5

        def factor(row):
            deviate = rho * first[row][:, None] + np.sqrt(1 - rho**2) * second
            return norm.pdf(y_x, median[row] * np.exp(relation["scatter"] * deviate), error)

        return factor
