"""Measure and fit all the simulated halos, for one draw of the survey's systematics at a time."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from spt_des_likelihood.calibration.mass_bias.halo_observables import Relations, observe_halos
from spt_des_likelihood.calibration.mass_bias.lensing_masses import (
    LensingMassMoments,
    MassFitter,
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
_CENTRED = Miscentering(rho=1, sigma_0=0, sigma_1=0)
_NO_MEMBERS = Contamination(
    redshifts=[0],
    amplitudes=[0],
    amplitude_offset=-100,
    correlation_length=1,
    log_concentration=0,
    richness_slope=0,
)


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
        return LensingMassMoments.of(
            *fitter(shear), offset_shares(truth.miscentering, clusters)[:, : shear.shape[1]]
        )


class Experiment:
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
        self._assumed = lensing.calibration.model_copy(
            update=({} if settings.miscentering else {"miscentering": _CENTRED})
            | ({} if settings.contamination else {"contamination": _NO_MEMBERS})
        )
        self._lensing = LensingSurvey(lensing.sources, self._assumed, lensing.inner_radius)
        versions = [relations, *(relations.perturbed(generator) for _ in range(_RELATION_DRAWS))]
        snapshots = [
            SnapshotProfiles(maps, each, lensing.sources, bin_density, lensing.inner_radius)
            for each in range(len(maps.snapshots))
        ]
        self._order = np.concatenate([each.rows for each in snapshots])
        self._snapshots = []
        with tqdm(total=len(maps.mass), desc="maps", unit="map", disable=None, leave=False) as progress:
            for profiles in snapshots:
                profiles.measure(
                    OFFSETS if settings.miscentering else OFFSETS[:1], generator, progress.update
                )
                observed = self._observe(profiles, versions, int(generator.integers(2**32)))
                self._snapshots.append(_Snapshot(profiles, list(observed)))
        #: With every systematic at its mean.
        self.central = self._moments(self._truth((), np.zeros((3, self._bins)), generator))
        if (fitted := self.fitted_share).min() < 0.5:
            raise InputError(
                f"{maps.path}: at z = {maps.snapshots[fitted.argmin()]:g}, most lensing masses are far "
                "from 'mass'; check the units of 'mass', 'pixel_size' and 'surface_density'"
            )

    @property
    def fitted_share(self) -> Floats:
        """Of each snapshot's profiles, those that have a lensing mass."""
        return np.bincount(self._maps.snapshot, self.central.weight) / np.bincount(self._maps.snapshot)

    def _observe(
        self, profiles: SnapshotProfiles, versions: list[Relations], seed: int
    ) -> Iterator[_Observed]:
        """One `seed` for all versions, so that each halo keeps its place in the scatter."""
        ln_mass, geometry = np.log(self._maps.mass[profiles.rows] / PIVOT_MASS), self._maps.background
        noise = np.zeros((len(profiles.radius),) * 2)
        if self._uncertain.settings.large_scale_structure:
            noise = profiles.structure_covariance()
        for relations in versions:
            clusters = observe_halos(
                ln_mass, profiles.redshift, relations, geometry, np.random.default_rng(seed)
            )
            model = WideShearModel(self._lensing, clusters, profiles.layout())
            yield _Observed(
                clusters, model.core_radius, MassFitter(model, profiles.error, noise, ln_mass, geometry)
            )

    def _truth(self, varied: Collection[str], deviates: Floats, generator: np.random.Generator) -> _Truth:
        uncertain, picks = self._uncertain, generator.integers(2**31, size=4)
        miscentering, contamination = self._assumed.miscentering, self._assumed.contamination
        if "miscentering" in varied and uncertain.miscentering:
            miscentering = uncertain.miscentering[picks[0] % len(uncertain.miscentering)]
        if "contamination" in varied and uncertain.contamination:
            contamination = uncertain.contamination[picks[1] % len(uncertain.contamination)]
        sources = uncertain.sources(
            deviates, picks[2], redshifts="source_redshifts" in varied, bias="shear_bias" in varied
        )
        relations = 1 + picks[3] % _RELATION_DRAWS if "scaling_relations" in varied else 0
        return _Truth(sources, miscentering, contamination, relations)

    def _moments(self, truth: _Truth) -> LensingMassMoments:
        moments = np.empty((len(LensingMassMoments._fields), len(self._order)))
        moments[:, self._order] = np.hstack([each.moments(truth) for each in self._snapshots])
        return LensingMassMoments(*moments)

    def _resampled(self, generator: np.random.Generator) -> Floats:
        """How often each map counts in a Bayesian bootstrap of the halos."""
        return generator.exponential(size=self._maps.halo.max() + 1)[self._maps.halo]

    def run(
        self, varied: Collection[str], count: int, generator: np.random.Generator, progress: tqdm
    ) -> Floats:
        """The results of `fit_relation` for `count` realisations in which the effects `varied` are drawn."""
        ln_mass, results = np.log(self._maps.mass / RELATION_PIVOT_MASS), []
        for deviates in _balanced_normals(count, 3 * self._bins, generator):
            moments = self.central
            if set(varied) - {"halo_sample"}:
                moments = self._moments(self._truth(varied, deviates.reshape(3, -1), generator))
            copies = self._resampled(generator) if "halo_sample" in varied else np.ones(len(ln_mass))
            results.append(fit_relation(moments, self._maps.snapshot, ln_mass, copies))
            progress.update()
        return np.array(results)


def _balanced_normals(count: int, size: int, generator: np.random.Generator) -> Floats:
    """Normal deviates whose sample mean is exactly 0, and whose sample covariance is exactly the identity."""
    deviates = generator.standard_normal((count, size))
    left, _, right = np.linalg.svd(deviates - deviates.mean(axis=0), full_matrices=False)
    return left @ right * np.sqrt(count)
