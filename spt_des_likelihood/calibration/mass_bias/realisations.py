"""Measure and fit all the simulated halos, for one draw of the survey's systematics at a time."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from spt_des_likelihood.calibration.mass_bias.halo_observables import Relations, observe_halos
from spt_des_likelihood.calibration.mass_bias.lensing_masses import (
    LensingMassMoments,
    MassFitter,
    RelationFit,
    fit_relation,
)
from spt_des_likelihood.calibration.mass_bias.maps import MapFile
from spt_des_likelihood.calibration.mass_bias.synthetic_profiles import (
    OFFSETS,
    SnapshotProfiles,
    offset_shares,
)
from spt_des_likelihood.calibration.mass_bias.systematics import TrueSources, Uncertainties
from spt_des_likelihood.cosmology.grids import PIVOT_MASS
from spt_des_likelihood.dataset.calibration import Contamination, Miscentering
from spt_des_likelihood.dataset.catalogue import Clusters
from spt_des_likelihood.dataset.survey import LensingSurvey
from spt_des_likelihood.errors import InputError
from spt_des_likelihood.lensing.wide.members import member_fraction
from spt_des_likelihood.lensing.wide.wide_shear import WideShearModel
from spt_des_likelihood.numerics.arrays import Floats
from spt_des_likelihood.observables.wide_lensing import RELATION_PIVOT_MASS

#: Each draw of the scaling relations needs the shear model tabulated anew, so realisations share a few.
_RELATION_DRAWS = 10
#: What a realisation picks from a list, each by a random integer.
_PICKED = ("miscentering", "contamination", "sources", "scaling_relations")
_NO_MEMBERS = Contamination(
    redshifts=[0],
    amplitudes=[0],
    amplitude_offset=-100,
    correlation_length=1,
    log_concentration=0,
    richness_slope=0,
)
_ABSENT = {"miscentering": Miscentering(rho=1, sigma_0=0, sigma_1=0), "contamination": _NO_MEMBERS}


class _Truth(NamedTuple):
    sources: TrueSources
    miscentering: Miscentering
    contamination: Contamination
    relations: int  #: 0 for the given ones


class _Observed(NamedTuple):
    clusters: Clusters
    miscentering_radius: Floats
    fitter: MassFitter


class _Snapshot(NamedTuple):
    profiles: SnapshotProfiles
    observed: list[_Observed]  #: for each draw of the scaling relations

    def moments(self, truth: _Truth) -> LensingMassMoments:
        clusters, core, fitter = self.observed[truth.relations]
        members = member_fraction(
            truth.contamination,
            radius=self.profiles.radius,
            redshift=clusters.redshift[:, None],
            richness=clusters.richness[:, None],
            miscentering_radius=core[:, None],
        )
        shear = self.profiles.shear(truth.sources) * (1 - members[:, None])
        shares = offset_shares(truth.miscentering, clusters)[:, : shear.shape[1]]
        return LensingMassMoments.of(*fitter(shear), shares)


class Experiment:
    """Measures every map once, and then fits the lensing masses for any draw of the systematics."""

    def __init__(
        self,
        maps: MapFile,
        lensing: LensingSurvey,
        bin_density: Floats,
        uncertain: Uncertainties,
        relations: Relations,
        generator: np.random.Generator,
    ) -> None:
        self._maps, self._uncertain, self._bins = maps, uncertain, len(bin_density)
        settings = uncertain.settings
        #: What the likelihood assumes. An effect that is switched off is absent from it and from the truth.
        absent = {name: model for name, model in _ABSENT.items() if not getattr(settings, name)}
        self._assumed = lensing.calibration.model_copy(update=absent)
        self._lensing = LensingSurvey(lensing.sources, self._assumed, lensing.inner_radius)
        versions = [relations, *(relations.perturbed(generator) for _ in range(_RELATION_DRAWS))]
        snapshots = [
            SnapshotProfiles(maps, each, lensing.sources, bin_density, lensing.inner_radius)
            for each in range(len(maps.snapshots))
        ]
        self._order = np.concatenate([each.rows for each in snapshots])
        self._snapshots, offsets = [], OFFSETS if settings.miscentering else OFFSETS[:1]
        with tqdm(total=len(maps.mass), desc="maps", unit="map", disable=None, leave=False) as progress:
            for profiles in snapshots:
                profiles.measure(offsets, generator, progress.update)
                self._snapshots.append(self._observe(profiles, versions, int(generator.integers(2**32))))
        #: With every systematic at its mean.
        self.central = self._moments(self._truth((), np.zeros((3, self._bins)), generator))
        #: Of each snapshot's profiles, those that have a lensing mass.
        self.fitted_share = np.bincount(maps.snapshot, self.central.weight) / np.bincount(maps.snapshot)
        if (fitted := self.fitted_share).min() < 0.5:
            raise InputError(
                f"{maps.path}: at z = {maps.snapshots[fitted.argmin()]:g}, most lensing masses are far "
                "from 'mass'; check the units of 'mass', 'pixel_size' and 'surface_density'"
            )

    def _observe(self, profiles: SnapshotProfiles, versions: list[Relations], seed: int) -> _Snapshot:
        """One `seed` for all versions, so that each halo keeps its place in the scatter."""
        ln_mass, geometry = np.log(self._maps.mass[profiles.rows] / PIVOT_MASS), self._maps.background
        noise = np.zeros((len(profiles.radius),) * 2)
        if self._uncertain.settings.large_scale_structure:
            noise = profiles.structure_covariance()
        observed = []
        for relations in versions:
            generator = np.random.default_rng(seed)
            clusters = observe_halos(ln_mass, profiles.redshift, relations, geometry, generator)
            model = WideShearModel(self._lensing, clusters, profiles.layout())
            fitter = MassFitter(model, profiles.error, noise, ln_mass, geometry)
            observed.append(_Observed(clusters, model.core_radius, fitter))
        return _Snapshot(profiles, observed)

    def _truth(self, varied: Collection[str], deviates: Floats, generator: np.random.Generator) -> _Truth:
        picks = dict(zip(_PICKED, generator.integers(2**31, size=len(_PICKED)), strict=True))

        def drawn(effect: str) -> Any:
            samples = self._uncertain.samples[effect] if effect in varied else []
            return samples[picks[effect] % len(samples)] if samples else getattr(self._assumed, effect)

        sources = self._uncertain.sources(deviates, picks["sources"], varied)
        relations = 1 + picks["scaling_relations"] % _RELATION_DRAWS if "scaling_relations" in varied else 0
        return _Truth(sources, drawn("miscentering"), drawn("contamination"), relations)

    def _moments(self, truth: _Truth) -> LensingMassMoments:
        moments = np.empty((len(LensingMassMoments._fields), len(self._order)))
        moments[:, self._order] = np.hstack([each.moments(truth) for each in self._snapshots])
        return LensingMassMoments(*moments)

    def _resampled(self, generator: np.random.Generator) -> Floats:
        """How often each map counts in a Bayesian bootstrap of the halos."""
        return generator.exponential(size=self._maps.halo.max() + 1)[self._maps.halo]

    def run(
        self, varied: Collection[str], count: int, generator: np.random.Generator, progress: tqdm
    ) -> RelationFit:
        """`fit_relation`, with a row for each of `count` realisations that draw the effects `varied`."""
        ln_mass, results = np.log(self._maps.mass / RELATION_PIVOT_MASS), []
        for deviates in _balanced_normals(count, 3 * self._bins, generator):
            moments = self.central
            if set(varied) - {"halo_sample"}:
                moments = self._moments(self._truth(varied, deviates.reshape(3, -1), generator))
            copies = self._resampled(generator) if "halo_sample" in varied else np.ones(len(ln_mass))
            results.append(fit_relation(moments, self._maps.snapshot, ln_mass, copies))
            progress.update()
        return RelationFit(*np.stack(results, axis=1))


def _balanced_normals(count: int, size: int, generator: np.random.Generator) -> Floats:
    """Normal deviates whose sample mean is exactly 0, and whose sample covariance is exactly the identity."""
    deviates = generator.standard_normal((count, size))
    left, _, right = np.linalg.svd(deviates - deviates.mean(axis=0), full_matrices=False)
    return left @ right * np.sqrt(count)
