"""The keys of dataset.yaml."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from spt_des_likelihood.cosmology.grids import MAX_CLUSTER_REDSHIFT
from spt_des_likelihood.dataset.documents import AnyCase, Positive, Schema

FILE_NAME = "dataset.yaml"

RichnessNoise = Literal["lognormal", "gaussian"]
ClusterRedshift = Annotated[float, Field(ge=0.01, le=MAX_CLUSTER_REDSHIFT)]


class DesLensingManifest(Schema):
    profiles: str | None = None  #: a survey description for mocks has none
    source_redshifts: str
    center: Annotated[Literal["optical", "sz"], AnyCase]
    photo_z: Annotated[Literal["dnf", "bpz"], AnyCase]
    inner_radius: Positive  #: Mpc/h in the fiducial cosmology
    calibration: str | None = None  #: a file that stands in for any of B Tables 2 to 4


class MockRecord(Schema):
    """How a mock was drawn."""

    seed: Annotated[int, Field(ge=0)]
    truth: str
    area_scale: Positive = 1.0
    shape_noise_scale: Positive = 1.0


class Manifest(Schema):
    format: Literal[1]
    mass_definition: Annotated[Literal["200c"], AnyCase]
    redshift_range: tuple[ClusterRedshift, ClusterRedshift]
    zeta_min: Annotated[float, Field(ge=0.3)]  #: below that, the quadrature's orders are too low
    richness_noise: Annotated[RichnessNoise, AnyCase] = "lognormal"
    wise_redshift: Positive | None = None
    fields: str
    richness_cuts: str | None = None
    clusters: str | None = None  #: a survey description for mocks has none
    des_lensing: DesLensingManifest | None = None
    blind: bool = False
    mock: MockRecord | None = None

    @model_validator(mode="after")
    def _range_increases(self) -> Self:
        if self.redshift_range[0] >= self.redshift_range[1]:
            raise ValueError("'redshift_range' must be [lowest, highest]")
        return self

    @property
    def overdensity(self) -> float:
        """Relative to the critical density."""
        return float(self.mass_definition.removesuffix("c"))
