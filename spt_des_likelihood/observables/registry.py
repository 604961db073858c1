"""Which observables and parameters exist: in all, and for one survey."""

from collections.abc import Iterable
from functools import cache

import numpy as np

from spt_des_likelihood.cosmology.halos import GROWTH, NUISANCE
from spt_des_likelihood.cosmology.parameters import COSMOLOGY_SECTION
from spt_des_likelihood.dataset.catalogue import Dataset
from spt_des_likelihood.dataset.manifest import FILE_NAME
from spt_des_likelihood.dataset.survey import Survey
from spt_des_likelihood.discovery import kinds_in
from spt_des_likelihood.errors import InputError, suggestion
from spt_des_likelihood.lensing.terms import LENSING_LATENT
from spt_des_likelihood.observables.correlation import correlation_section
from spt_des_likelihood.observables.measurement import Measurement
from spt_des_likelihood.observables.observable import Observable
from spt_des_likelihood.observables.pointed_lensing import PointedLensing
from spt_des_likelihood.observables.richness import Richness
from spt_des_likelihood.observables.sz import Sz
from spt_des_likelihood.observables.wide_lensing import WideLensing
from spt_des_likelihood.parameters import Parameter, Section, matches

#: Those that every mock draws with its catalogue. Each kind of `Measurement` adds one more.
CORE_LATENTS = (Sz.latent, LENSING_LATENT, Richness.latent)


@cache
def _kinds() -> dict[str, type[Observable]]:
    first: list[type[Observable]] = [Sz, Richness, WideLensing, PointedLensing]
    return {kind.name: kind for kind in first + kinds_in(str(__package__), Observable)}


@cache
def _correlations() -> Section:
    others = {kind.latent for kind in _kinds().values()}.difference(CORE_LATENTS)
    return correlation_section([*CORE_LATENTS, *sorted(others)])


def declared_sections() -> list[Section]:
    """Every section, with its placeholders."""
    own = (section for kind in _kinds().values() for section in kind.sections)
    return [COSMOLOGY_SECTION, NUISANCE, GROWTH, *own, _correlations()]


@cache
def declaration(section: str, name: str, *, derived: bool = False) -> Parameter | None:
    """Of a parameter of ours, or of a `derived` one. It needs no dataset."""
    for each in declared_sections():
        for declared, parameter in (each.derived if derived else each.parameters).items():
            if matches(each.name, section) and matches(declared, name):
                return parameter
    return None


class Observables:
    """Those of one survey."""

    def __init__(self, survey: Survey) -> None:
        self.survey, self.halos = survey, survey.manifest.halos
        #: A halo enters the catalogue if the first detects it, and it passes any cut in the second.
        self.detection, self.confirmation = Sz(survey), Richness(survey)
        follow_up = [
            self.confirmation,
            *(_measurement(name)(survey) for name in survey.manifest.measurements),
            *(PointedLensing(survey, name) for name in survey.programmes),
            *[WideLensing(survey)] * bool(survey.des_lensing),
        ]
        #: By name. A cluster that has several with one latent uses the first.
        self.follow_up = {each.name: each for each in follow_up}
        own = [section for kind in _kinds().values() for section in kind.sections_in(survey)]
        sections = COSMOLOGY_SECTION, *self.halos.sections, *own, _correlations()
        #: All that a values file may have, by name.
        self.sections = {each.name: each for each in sections}

    def needed(self, follow_up: Iterable[str] = (), dataset: Dataset | None = None) -> list[Section]:
        """The sections of the selection, and of some `follow_up`: a `dataset`'s, or else a mock's."""
        span = np.array(self.survey.manifest.redshift_range)
        sections = [*self.halos.fit.sections, *self.detection.needs(span), _correlations()]
        if np.any(self.survey.fields.richness_cut >= 0):
            sections += self.confirmation.needs(span)
        for name in follow_up:
            redshift = dataset.clusters.redshift[dataset.followed[name]] if dataset else span
            sections += self.follow_up[name].needs(redshift)
        return list({each.name: each for each in sections}.values())


def _measurement(name: str) -> type[Observable]:
    kinds = {each: kind for each, kind in _kinds().items() if issubclass(kind, Measurement)}
    if name not in kinds:
        raise InputError(f"{FILE_NAME}: unknown kind '{name}' in 'measurements'; {suggestion(name, kinds)}")
    return kinds[name]
