"""Which observables and parameters exist: in all, and for one survey."""

from collections.abc import Iterable
from functools import cache

import numpy as np

from spt_des_likelihood.cosmology.halos import GROWTH, NUISANCE
from spt_des_likelihood.cosmology.mass_functions.fit import mass_functions
from spt_des_likelihood.cosmology.parameters import COSMOLOGY_SECTION
from spt_des_likelihood.dataset.catalogue import Dataset
from spt_des_likelihood.dataset.manifest import FILE_NAME
from spt_des_likelihood.dataset.survey import Survey
from spt_des_likelihood.discovery import kinds_in, with_plugins
from spt_des_likelihood.errors import InputError, suggestion
from spt_des_likelihood.lensing.terms import LENSING_LATENT
from spt_des_likelihood.observables.correlation import correlation_section
from spt_des_likelihood.observables.formed_section import FormedSection
from spt_des_likelihood.observables.forms import relation_forms
from spt_des_likelihood.observables.measurement import Measurement
from spt_des_likelihood.observables.observable import Observable
from spt_des_likelihood.observables.plugin_checks import check_plugins
from spt_des_likelihood.observables.pointed_lensing import PointedLensing
from spt_des_likelihood.observables.richness import RICHNESS_RELATION, WISE_RELATION, Richness
from spt_des_likelihood.observables.sz import SZ_RELATION, Sz
from spt_des_likelihood.observables.wide_lensing import WideLensing
from spt_des_likelihood.parameters import IdleSection, Parameter, Section, matches
from spt_des_likelihood.plugin_files import NO_PLUGINS, OR_A_PLUGIN, Plugins

#: Those that every mock draws with its catalogue. Each kind of `Measurement` adds one more.
CORE_LATENTS = (Sz.latent, LENSING_LATENT, Richness.latent)
_RELATIONS = (SZ_RELATION, RICHNESS_RELATION, WISE_RELATION)


@cache
def _kinds(plugins: Plugins) -> dict[str, type[Observable]]:
    """All else here starts from these, so the `plugins` are checked before they are used."""
    first: list[type[Observable]] = [Sz, Richness, WideLensing, PointedLensing]
    kinds = with_plugins(first + kinds_in(str(__package__), Observable), Measurement, plugins)
    if plugins:
        check_plugins(plugins, declared_sections(), _RELATIONS)
    return kinds


@cache
def _correlations(plugins: Plugins) -> Section:
    others = {kind.latent for kind in _kinds(plugins).values()}.difference(CORE_LATENTS)
    return correlation_section([*CORE_LATENTS, *sorted(others)])


@cache
def _formed(plugins: Plugins) -> dict[Section, Section]:
    """What takes the place of each relation's section, if there are any forms."""
    forms = relation_forms(plugins)
    return {plain: FormedSection.of(plain, forms) for plain in _RELATIONS if forms}


def halo_sections(plugins: Plugins = NO_PLUGINS) -> list[Section]:
    """Those of all mass functions."""
    own = (section for kind in mass_functions(plugins).values() for section in kind.sections)
    return list(dict.fromkeys([NUISANCE, GROWTH, *own]))


def declared_sections(plugins: Plugins = NO_PLUGINS) -> list[Section]:
    """Every section, with its placeholders. Raises `InputError` if one of the `plugins` is at fault."""
    kinds, formed = _kinds(plugins), _formed(plugins)
    own = dict.fromkeys(formed.get(section, section) for kind in kinds.values() for section in kind.sections)
    return [COSMOLOGY_SECTION, *halo_sections(plugins), *own, _correlations(plugins)]


@cache
def declaration(
    section: str, name: str, *, derived: bool = False, plugins: Plugins = NO_PLUGINS
) -> Parameter | None:
    """Of a parameter of ours or the `plugins`, or of a `derived` one. It needs no dataset."""
    for each in declared_sections(plugins):
        for declared, parameter in (each.derived if derived else each.parameters).items():
            if matches(each.name, section) and matches(declared, name):
                return parameter
    return None


class Observables:
    """Those of one survey."""

    def __init__(self, survey: Survey) -> None:
        kinds, self._correlations = _kinds(plugins := survey.manifest.plugins), _correlations(plugins)
        self.survey, self.halos = survey, survey.manifest.halos
        #: A halo enters the catalogue if the first detects it, and it passes any cut in the second.
        self.detection, self.confirmation = Sz(survey), Richness(survey)
        follow_up = [
            self.confirmation,
            *(_measurement(name, kinds)(survey) for name in survey.manifest.measurements),
            *(PointedLensing(survey, name) for name in survey.programmes),
            *[WideLensing(survey)] * bool(survey.des_lensing),
        ]
        #: By name. A cluster that has several with one latent uses the first.
        self.follow_up = {each.name: each for each in follow_up}
        own = [section for kind in kinds.values() for section in kind.sections_in(survey)]
        idle = [
            IdleSection(section.name, {}, remedy=f"mass_function = {name}")
            for name, kind in mass_functions(plugins).items()
            for section in kind.sections
        ]
        sections = *idle, COSMOLOGY_SECTION, *self.halos.sections, *own, self._correlations
        #: All that a values file may have, by name.
        self.sections = {each.name: _formed(plugins).get(each, each) for each in sections}

    def needed(self, follow_up: Iterable[str] = (), dataset: Dataset | None = None) -> list[Section]:
        """The sections of the selection, and of some `follow_up`: a `dataset`'s, or else a mock's."""
        span = np.array(self.survey.manifest.redshift_range)
        sections = [*self.halos.fit.sections, *self.detection.needs(span), self._correlations]
        if np.any(self.survey.fields.richness_cut >= 0):
            sections += self.confirmation.needs(span)
        for name in follow_up:
            redshift = dataset.clusters.redshift[dataset.followed[name]] if dataset else span
            sections += self.follow_up[name].needs(redshift)
        return list({each.name: each for each in sections}.values())


def _measurement(name: str, every: dict[str, type[Observable]]) -> type[Observable]:
    kinds = {each: kind for each, kind in every.items() if issubclass(kind, Measurement)}
    if name not in kinds:
        raise InputError(
            f"{FILE_NAME}: unknown kind '{name}' in 'measurements'; {suggestion(name, kinds)}{OR_A_PLUGIN}"
        )
    return kinds[name]
