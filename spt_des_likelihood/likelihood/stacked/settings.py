"""The choices that define an average-profile analysis."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from spt_des_likelihood.dataset.documents import AnyCase, Positive
from spt_des_likelihood.likelihood.settings import Settings

MAX_RADIAL_BINS = 30


class StackSettings(Settings):
    #: The bins in redshift, richness and xi: `fine` (S Eq. 50), `coarse` (S Eq. 52), or a YAML file.
    bins: str = "fine"
    radial_bins: Annotated[int, Field(ge=1, le=MAX_RADIAL_BINS)] = 7
    #: In Mpc/h in the fiducial cosmology; the maximum is divided by 1 + z. By default, the dataset's.
    radius_min: Positive | None = None
    radius_max: Positive | None = None
    #: A table of the model profile, in place of the miscentered NFW profile.
    profile: Path | None = None
    lensing_mass: Annotated[Literal["interpolated", "unbiased", "power-law"] | None, AnyCase] = None
    #: Whether the stacks are built once, or anew for every set of masses as in the paper.
    stacking: Annotated[Literal["fixed", "published"], AnyCase] = "fixed"

    @model_validator(mode="after")
    def _profile_has_a_calibration(self) -> Self:
        if self.profile and not self.lensing_mass:
            raise ValueError(
                "with a 'profile', say how its lensing mass is calibrated: set 'lensing_mass' to unbiased "
                "(as Singh et al. do), power-law, or interpolated if the dataset's mass_bias is for it"
            )
        return self

    @property
    def has_usual_model(self) -> bool:
        """Whether the profile and its lensing mass are those of the cluster-by-cluster calibration."""
        return not self.profile and self.lensing_mass in (None, "interpolated")
