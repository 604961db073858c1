"""The calibration of the DES shear model: B Tables 2 to 4 and S Table 3, or a user's file in their place."""

from functools import cache
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from spt_des_likelihood.dataset.documents import NonNegative, Positive, Schema, read_yaml, validated
from spt_des_likelihood.dataset.manifest import BinNumber, DesLensingManifest
from spt_des_likelihood.errors import InputError
from spt_des_likelihood.resources import DATA


class _RedshiftTable(Schema):
    """Lists that each have one entry for each of `redshifts`."""

    redshifts: Annotated[list[float], Field(min_length=1)]

    @model_validator(mode="after")
    def _lists_match(self) -> Self:
        if np.any(np.diff(self.redshifts) <= 0):
            raise ValueError("'redshifts' must increase")
        for key, value in self:
            if isinstance(value, list) and len(value) != len(self.redshifts):
                raise ValueError(f"'{key}' needs one entry for each of 'redshifts'")
        return self


class Miscentering(Schema):
    """P(offset) = rho Rayleigh(sigma_0) + (1 - rho) Rayleigh(sigma_1), in Mpc/h at richness 60 (B Eq. 14)."""

    rho: Annotated[float, Field(ge=0, le=1)]
    sigma_0: NonNegative
    sigma_1: NonNegative
    kappa: NonNegative | None = None  #: for SZ centres, which have SPT's positional error too
    richness_exponent: Annotated[float, Field(ge=-2, le=2)] = 1 / 3  #: of the widths


class Contamination(_RedshiftTable):
    """The members among the sources, as `lensing.wide.members.member_fraction` has them (B Eq. 19 to 21)."""

    amplitudes: list[float]  #: of a Gaussian bump in ln(members / other sources) at each of `redshifts`
    amplitude_offset: float  #: added to the sum of the bumps
    correlation_length: Positive  #: their width in redshift
    log_concentration: float  #: r_s = (richness / 60)^(1/3) / 10^this, in Mpc/h
    richness_slope: float  #: members grow as richness^this


class MassBias(_RedshiftTable):
    """The lensing mass, with m = ln(M200c / M_0) and M_0 = 2e14 Msun/h (B Eq. 36 to 38).

    <ln(M_WL / M_0)> = ln_bias(z) + mass_slope m, and ln scatter^2 = ln_variance(z) + variance_slope m.
    The error of ln_bias has two independent components. None includes the simulations' spread (B Eq. 39).
    """

    ln_bias: list[float]
    bias_error_1: list[float]
    bias_error_2: list[float]
    mass_slope: Positive
    mass_slope_error: NonNegative
    ln_variance: list[float]
    ln_variance_error: list[NonNegative]
    variance_slope: float
    variance_slope_error: NonNegative


class LensingCalibration(Schema):
    miscentering: Miscentering
    contamination: Contamination  #: of profiles in which the source bins are combined
    #: By the number of the source bin, for source-level data: S Table 3.
    contamination_by_bin: dict[BinNumber, Contamination] = Field(default_factory=dict)
    mass_bias: MassBias


@cache
def _published() -> dict[str, Any]:
    return read_yaml(DATA / "des_y3_calibration.yaml")


def read_calibration(lensing: DesLensingManifest, manifest_path: Path) -> LensingCalibration:
    """The published columns that `lensing` names, with any part that its own file replaces."""
    published = _published()
    column = f"{lensing.center} {lensing.photo_z}"
    parts = {
        "miscentering": published["miscentering"][lensing.center],
        "contamination": published["contamination"][column],
        "contamination_by_bin": published["contamination_by_bin"].get(column, {}),
        "mass_bias": published["mass_bias"].get(f"{column} {lensing.inner_radius:g}"),
    }
    source = manifest_path
    if lensing.calibration:
        source = manifest_path.parent / lensing.calibration
        own = read_yaml(source)
        if "contamination" in own:  # the published bins would not go with it
            parts["contamination_by_bin"] = {}
        parts |= own
    if parts["mass_bias"] is None:
        raise InputError(
            f"{manifest_path}: 'des_lensing.inner_radius' is {lensing.inner_radius:g}; the published "
            "calibration is for 0.5 or 0.8. Use one, or give 'mass_bias' in a 'calibration' file"
        )
    calibration = validated(LensingCalibration, parts, source)
    if (calibration.miscentering.kappa is None) == (lensing.center == "sz"):
        raise InputError(f"{source}: give 'miscentering.kappa' for 'center: sz', and only then")
    return calibration
