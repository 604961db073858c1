"""The keys of dataset.yaml."""

import re
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, ValidationInfo, model_validator

from spt_des_likelihood.cosmology.grids import MAX_CLUSTER_REDSHIFT
from spt_des_likelihood.cosmology.halos import HaloModel
from spt_des_likelihood.cosmology.mass_functions.fit import Overdensity, mass_functions
from spt_des_likelihood.cosmology.mass_functions.ranges import check_survey
from spt_des_likelihood.dataset.documents import AnyCase, NonNegative, Positive, Schema, Words
from spt_des_likelihood.dataset.tables.descriptions import RedshiftEntry, TableEntry
from spt_des_likelihood.errors import suggestion
from spt_des_likelihood.plugin_files import NO_PLUGINS, OR_A_PLUGIN, PluginFiles, Plugins

FILE_NAME = "dataset.yaml"
#: In Mpc/h in the fiducial cosmology. Lensing sources further from their cluster are left out.
MAX_SOURCE_RADIUS = 15.0

RichnessNoise = Literal["lognormal", "gaussian"]
Center = Literal["optical", "sz"]
PhotoZ = Literal["dnf", "bpz"]
ClusterRedshift = Annotated[float, Field(ge=0.01, le=MAX_CLUSTER_REDSHIFT)]


def _increasing(span: tuple[float, float]) -> tuple[float, float]:
    if span[0] >= span[1]:
        raise ValueError("it must be [lowest, highest]")
    return span


def follow_up_name(name: str) -> str:
    if not re.fullmatch("[a-z][a-z0-9]{0,30}", name) or name in ("des", "richness", "sz", "lensing"):
        raise ValueError("use a name of letters and digits, other than des, richness, sz or lensing")
    return name


def _mass_definition(text: str) -> str:
    if not re.fullmatch(r"[1-9]\d{0,5}[cm]", text):
        raise ValueError("write an overdensity like 200c or 500c (critical) or 200m (mean)")
    return text


def _mass_function(name: str, info: ValidationInfo) -> str:
    if name not in (known := mass_functions(info.context or NO_PLUGINS)):
        raise ValueError(f"there is no such mass function; {suggestion(name, known)}{OR_A_PLUGIN}")
    return name


RedshiftRange = Annotated[tuple[ClusterRedshift, ClusterRedshift], AfterValidator(_increasing)]
GrowthEdges = Annotated[tuple[ClusterRedshift, ...], Words, Field(max_length=20)]
FollowUpName = Annotated[str, AfterValidator(follow_up_name)]
BinNumber = Annotated[str, Field(pattern=r"^(0|[1-9]\d*)$")]


def loaded(files: PluginFiles | Plugins | None) -> Plugins:
    """The context for a `Manifest`. The files are run now, so that no fault of theirs is laid to its keys."""
    mass_functions(plugins := files if isinstance(files, Plugins) else Plugins.read(files))
    return plugins


class MockSources(Schema):
    """The galaxies behind a mock's shear profiles. The defaults are those of DES Y3."""

    per_arcmin2: Annotated[float, Field(gt=0, le=100)] = 1.5  #: in each source bin
    shape_noise: Positive = 0.375


class DesLensingManifest(Schema):
    profiles: TableEntry | None = None  #: a survey description for mocks has none
    other_profiles: TableEntry | None = None  #: about the other kind of centre than `center`
    sources: TableEntry | None = None  #: in place of `profiles`
    #: For `sources`: sigma_eff of S Eq. 17 by source bin. By default it is measured.
    shape_noise: dict[BinNumber, Annotated[float, Field(gt=0, le=5)]] | None = None
    source_redshifts: RedshiftEntry
    center: Annotated[Center, AnyCase]
    photo_z: Annotated[PhotoZ, AnyCase]
    inner_radius: Positive  #: Mpc/h in the fiducial cosmology
    calibration: str | None = None  #: a file that stands in for any of B Tables 2 to 4
    mock_sources: MockSources | None = None

    @model_validator(mode="after")
    def _one_kind_of_shear(self) -> Self:
        if (self.profiles or self.other_profiles) and self.sources:
            raise ValueError("give 'profiles' or 'sources', not both")
        if self.shape_noise and not self.sources:
            raise ValueError("'shape_noise' is for 'sources'; profiles have their own errors, so remove it")
        return self


class Targets(Schema):
    """Which of a mock's clusters are followed up: those of highest xi in a range of redshift."""

    count: Annotated[int, Field(ge=0)]
    redshift_range: RedshiftRange


class PointedTargets(Targets):
    radius_range: Annotated[tuple[Positive, Positive], AfterValidator(_increasing)]  #: Mpc/h, fiducial
    annuli: Annotated[int, Field(ge=1, le=100)]
    sources_per_arcmin2: Positive
    shape_noise: Positive
    #: Every lens gets these columns.
    bias: Positive
    bias_error: NonNegative
    scatter: Positive
    scatter_error: NonNegative
    structure_noise: NonNegative
    structure_noise_error: NonNegative = 0.0


class MeasurementTargets(Targets):
    relative_error: Positive


class ProgrammeManifest(Schema):
    """Pointed lensing. A survey description for mocks has no `lenses` or `profiles`."""

    concentration: Annotated[str, AnyCase]
    lenses: TableEntry | None = None
    profiles: TableEntry | None = None
    source_redshifts: RedshiftEntry
    magnification: TableEntry | None = None
    targets: PointedTargets | None = None


class MeasurementManifest(Schema):
    table: TableEntry | None = None  #: a survey description for mocks has none
    targets: MeasurementTargets | None = None


class MockRecord(Schema):
    """How a mock was drawn."""

    seed: Annotated[int, Field(ge=0)]
    truth: str
    area_scale: Positive = 1.0
    shape_noise_scale: Positive = 1.0
    source_radius: Annotated[float, Field(gt=0, le=MAX_SOURCE_RADIUS)] | None = None


class Manifest(Schema):
    """The context in which one is validated is the run's `Plugins`."""

    format: Annotated[int, Field(ge=1, le=1)]
    mass_definition: Annotated[str, AnyCase, AfterValidator(_mass_definition)]
    redshift_range: RedshiftRange
    xi_max: Annotated[float, Field(gt=3, le=500)] | None = None
    zeta_min: Annotated[float, Field(ge=0.3)]  #: below that, the quadrature's orders are too low
    richness_noise: Annotated[RichnessNoise, AnyCase] = "lognormal"
    mass_function: Annotated[str, AnyCase, AfterValidator(_mass_function)] = "tinker08"
    growth_edges: GrowthEdges = ()
    wise_redshift: Positive | None = None
    fields: TableEntry
    richness_cuts: TableEntry | None = None
    clusters: TableEntry | None = None  #: a survey description for mocks has none
    candidates: TableEntry | None = None
    des_lensing: DesLensingManifest | None = None
    pointed_lensing: dict[FollowUpName, ProgrammeManifest] = Field(default_factory=dict)
    measurements: dict[FollowUpName, MeasurementManifest] = Field(default_factory=dict)
    blind: bool = False
    mock: MockRecord | None = None
    _plugins: Plugins = NO_PLUGINS

    def model_post_init(self, context: Any, /) -> None:
        self._plugins = context or NO_PLUGINS

    @property
    def plugins(self) -> Plugins:
        """Those that its reader named. They are no key, so they are never read, written or digested."""
        return self._plugins

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        lowest = self.redshift_range[0]
        check_survey(mass_functions(self.plugins)[self.mass_function], self.overdensity, self.redshift_range)
        if any(low >= high for low, high in pairwise([lowest, *self.growth_edges, self.redshift_range[1]])):
            raise ValueError(
                "'growth_edges' are the redshifts between the bins; they must rise, inside the range"
            )
        if self.pointed_lensing and not self.overdensity.is_critical:
            raise ValueError("'pointed_lensing' needs a 'mass_definition' such as 200c or 500c")
        if twice := self.pointed_lensing.keys() & self.measurements.keys():
            raise ValueError(f"'{min(twice)}' is among the 'measurements' too; rename the lensing programme")
        return self

    @property
    def overdensity(self) -> Overdensity:
        return Overdensity(float(self.mass_definition[:-1]), self.mass_definition.endswith("c"))

    @property
    def halos(self) -> HaloModel:
        return HaloModel(
            mass_functions(self.plugins)[self.mass_function](self.overdensity), self.growth_edges
        )
