"""A mock sky: clusters with measured centres, and the galaxies that a lensing survey sees around them.

Nothing here uses the likelihood's shear model or its mass bias. Each cluster is a triaxial halo
that lenses each source, so the calibration steps have real work to do.
"""

import math
from collections.abc import Iterator
from typing import Annotated, Any

import numpy as np
from astropy.coordinates import angular_separation, offset_by, position_angle
from pydantic import Field
from scipy.spatial import KDTree

from spt_des_likelihood.cosmology.background import background, fiducial_radius
from spt_des_likelihood.cosmology.parameters import COSMOLOGY, cosmology_from
from spt_des_likelihood.dataset.calibration import Miscentering
from spt_des_likelihood.dataset.documents import Schema
from spt_des_likelihood.dataset.profiles import OUTER_RADIUS_TODAY
from spt_des_likelihood.errors import InputError
from spt_des_likelihood.lensing.mass_maps import MassMap, observed_shear
from spt_des_likelihood.lensing.wide.member_redshifts import MemberRedshifts
from spt_des_likelihood.lensing.wide.members import member_fraction
from spt_des_likelihood.lensing.wide.miscentering import draw_offsets, miscentering_radius
from spt_des_likelihood.lensing.wide.mock_profiles import SOURCES_PER_ARCMIN2
from spt_des_likelihood.lensing.wide.source_bins import source_efficiency
from spt_des_likelihood.mocks.draw import Mock
from spt_des_likelihood.mocks.sky_galaxies import Galaxies
from spt_des_likelihood.mocks.triaxial import PIXELS, HaloShapes, draw_mass_map
from spt_des_likelihood.numerics.arrays import Floats
from spt_des_likelihood.numerics.sphere import Positions

#: B Table 2 as its chain has it, with no scaling by richness, and the X-ray centres of Table 5.
CENTRES = {
    "sz": Miscentering(rho=0.88, sigma_0=0.007, sigma_1=0.174, kappa=0.92, richness_exponent=0),
    "optical": Miscentering(rho=0.89, sigma_0=0.007, sigma_1=0.182, richness_exponent=0),
    "xray": Miscentering(rho=0.80, sigma_0=0.018, sigma_1=0.056, richness_exponent=0),
}
#: B Table 3, for DNF and optical centres.
MEMBER_REDSHIFTS = MemberRedshifts(0.0513, -0.1346, 0.0877, -0.0531)
MAX_SOURCES = 500_000_000
_XRAY_SHARE = 0.1
#: Galaxies fill a disc this far beyond the outermost annulus, in Mpc/h, so that either centre can be used.
_MARGIN = 0.3
#: The least distance in a Fibonacci lattice, over the root of the area for each point.
_PACKING = 0.85
_SOURCES_AT_ONCE = 500_000
_ARCMIN = math.radians(1 / 60)


class SkyOptions(Schema):
    """The options of `write_mock_sky`."""

    source_density: Annotated[float, Field(gt=0, le=100)] = SOURCES_PER_ARCMIN2  #: per arcmin^2, in each bin
    field_sources: Annotated[int, Field(ge=0)] | None = None  #: by default, as many as near clusters
    members_by_bin: bool = False  #: follow the survey's `contamination_by_bin`


class Sky:
    """The clusters lie on a lattice about the south pole, too far apart to lens each other's sources."""

    def __init__(self, mock: Mock, options: SkyOptions, generator: np.random.Generator) -> None:
        survey, clusters = mock.dataset.survey, mock.dataset.clusters
        declared, lensing = survey.manifest.des_lensing, survey.des_lensing
        if declared is None or lensing is None or survey.manifest.mass_definition != "200c":
            raise InputError("a mock sky needs a survey with 'des_lensing' and 'mass_definition: 200c'")
        self._mock, self._generator, self.lensing = mock, generator, lensing
        by_bin = lensing.calibration.contamination_by_bin
        missing = [number for number in lensing.sources.bins if str(number) not in by_bin]
        if options.members_by_bin and missing:
            raise InputError(f"the survey's calibration has no 'contamination_by_bin' for bin {missing[0]}")
        self._members = lensing._replace(bins_apart=options.members_by_bin).contamination
        self._core = miscentering_radius(lensing.calibration.miscentering, clusters)
        has_richness = np.isfinite(clusters.richness)
        self._lenses = np.flatnonzero(has_richness & lensing.sources.usable(clusters.redshift).any(axis=1))
        if not len(self._lenses):
            raise InputError(
                "the mock has no cluster with a richness and sources behind it; use a larger area"
            )
        self._per_radian = fiducial_radius(1 / _ARCMIN, clusters.redshift)
        self._disc = (OUTER_RADIUS_TODAY / (1 + clusters.redshift) + _MARGIN) / self._per_radian

        count, spacing = len(clusters.name), 2 * (self._disc + 1 / self._per_radian).max()
        needed = count * (spacing / _PACKING) ** 2
        if needed > 4 * math.pi:
            raise InputError(
                f"{count} clusters do not fit on the sky without overlapping; use a smaller area"
            )
        area = max(survey.fields.area_deg2.sum() * math.radians(1) ** 2, needed)
        self._cap = min(area / (2 * math.pi), 2)  # 1 + sin(dec) at its edge
        place = generator.permutation(count) + 0.5
        ra = place * math.pi * (3 - 5**0.5) % (2 * math.pi)
        self._true, self.centres = Positions(ra, np.arcsin(self._cap * place / count - 1)), {}
        for name, model in CENTRES.items():
            (offset,) = draw_offsets(model, clusters, generator, 1)
            self.centres[name] = _displaced(self._true, np.angle(offset), np.abs(offset) / self._per_radian)
        self._survey_centre = self.centres[declared.center]
        least_xi = np.quantile(clusters.xi[has_richness], 1 - _XRAY_SHARE)
        self.has_xray = has_richness & (clusters.xi >= least_xi)

        self._density = options.source_density / _ARCMIN**2
        near = round(self._density * len(self._members) * math.pi * np.sum(self._disc[self._lenses] ** 2))
        self._field_sources = near if options.field_sources is None else options.field_sources
        self.expected_sources = near + self._field_sources
        if self.expected_sources > MAX_SOURCES:
            raise InputError(
                f"the sky would have over {MAX_SOURCES:.0e} sources; use a smaller area or density"
            )

    def galaxies(self, noise_scale: float) -> Iterator[dict[str, Any]]:
        """Yield the catalogue's columns, for each cluster's disc and then for the blank sky between."""
        galaxies = Galaxies(self.lensing.sources, noise_scale, self._generator)
        redshift = self._mock.dataset.clusters.redshift
        geometry = background(cosmology_from(self._mock.truth[COSMOLOGY]))
        transverse, ln_rate = geometry.at(redshift)
        distance = transverse / (1 + redshift)
        efficiencies = source_efficiency(self.lensing.sources.redshift, redshift[self._lenses], geometry)
        for lens, efficiency in zip(self._lenses.tolist(), efficiencies, strict=True):
            yield self._lensed(lens, galaxies, efficiency, distance[lens], ln_rate[lens])
            yield self._member_galaxies(lens, galaxies)
        centres = KDTree(self._survey_centre.select(self._lenses).unit_vectors())
        for start in range(0, self._field_sources, _SOURCES_AT_ONCE):
            turn, height = self._generator.random((2, min(_SOURCES_AT_ONCE, self._field_sources - start)))
            where = Positions(2 * math.pi * turn, np.arcsin(self._cap * height - 1))
            blank = np.isinf(centres.query(where.unit_vectors(), distance_upper_bound=self._disc.max())[0])
            source_bin, _, photo_z = galaxies.field(int(blank.sum()))
            yield galaxies.observe(where.select(blank), source_bin, photo_z)

    def _about(self, lens: int, angle: Floats) -> Positions:
        bearing = self._generator.uniform(0, 2 * math.pi, len(angle))
        return _displaced(self._survey_centre.select(lens), bearing, angle)

    def _lensed(
        self, lens: int, galaxies: Galaxies, efficiency: Floats, distance: float, ln_rate: float
    ) -> dict[str, Any]:
        count = self._generator.poisson(self._density * len(self._members) * math.pi * self._disc[lens] ** 2)
        where = self._about(lens, self._disc[lens] * np.sqrt(self._generator.random(count)))
        centre, mass = self._true.select(lens), self._mock.true_mass[lens]
        radius = angular_separation(*centre, *where) * distance
        direction = np.exp(1j * position_angle(*centre, *where).radian)
        pixel_size = radius.max(initial=1.0) / (PIXELS / 2 - 1)
        surface = draw_mass_map(mass, ln_rate, pixel_size, HaloShapes(), self._generator)
        source_bin, row, photo_z = galaxies.field(count)
        shear = observed_shear(*MassMap(surface, pixel_size).at(radius * direction), efficiency[row])
        # Tangential and cross shear are the same in the halo's frame and in each source's.
        shear *= -np.exp(2j * position_angle(*where, *centre).radian) / direction**2
        return galaxies.observe(where, source_bin, photo_z, shear)

    def _member_galaxies(self, lens: int, galaxies: Galaxies) -> dict[str, Any]:
        """In each bin, the field's density times A = f_cl / (1 - f_cl) (B Eq. 20). They carry no shear."""
        clusters, edges = self._mock.dataset.clusters, np.linspace(0, self._disc[lens], 201)
        mean, width = MEMBER_REDSHIFTS.at(clusters.redshift[[lens]])
        annuli = {
            "radius": (edges[1:] + edges[:-1]) / 2 * self._per_radian[lens],
            "redshift": clusters.redshift[[lens]],
            "richness": clusters.richness[[lens]],
            "miscentering_radius": self._core[[lens]],
        }
        fraction = np.array([member_fraction(model, **annuli) for model in self._members])
        expected = fraction / (1 - fraction) * self._density * math.pi * np.diff(edges**2)
        counts = self._generator.poisson(expected)
        source_bin, ring = np.divmod(np.repeat(np.arange(counts.size), counts.ravel()), counts.shape[1])
        where = self._about(lens, np.sqrt(self._generator.uniform(edges[ring] ** 2, edges[ring + 1] ** 2)))
        photo_z = self._generator.normal(mean, width, len(ring))
        return galaxies.observe(where, source_bin, photo_z)


def _displaced(origin: Positions, bearing: Floats, angle: Floats) -> Positions:
    return Positions(*(each.radian for each in offset_by(*origin, bearing, angle)))
