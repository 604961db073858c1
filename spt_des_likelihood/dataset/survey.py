"""What a survey is before any cluster is found: its fields, selection and source galaxies."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from spt_des_likelihood.dataset.calibration import Contamination, LensingCalibration, read_calibration
from spt_des_likelihood.dataset.documents import read_yaml
from spt_des_likelihood.dataset.manifest import Manifest
from spt_des_likelihood.dataset.pointed import Programme, read_programme
from spt_des_likelihood.dataset.source_redshifts import (
    SourceRedshifts,
    read_source_redshifts,
    sorted_redshifts,
)
from spt_des_likelihood.dataset.tables.table import Table, TableSource
from spt_des_likelihood.errors import InputError, blaming
from spt_des_likelihood.numerics.arrays import Floats, Integers, Strings

#: The name under which source-level data are written.
SOURCES_FILE = "des_sources.fits"
MAX_XI = 10_000.0
#: Cuts are compared with this slack, so that single-precision columns pass at the boundary.
ROUNDING = 1e-6


class Fields(NamedTuple):
    """Patches of uniform depth and selection."""

    name: Strings
    survey: Strings  #: in lower case
    area_deg2: Floats
    gamma: Floats  #: the depth, which multiplies zeta (B Eq. 42)
    redshift_slope_offset: Floats  #: added to the slope of ln zeta in ln E(z) (B Eq. 43)
    xi_min: Floats
    richness_cut: Integers  #: a row of `RichnessCuts.minimum`, or -1
    #: Noise makes alpha exp(-beta (xi - 5)) detections above xi in 2500 deg^2. NaN where not given.
    false_alpha: Floats
    false_beta: Floats


class RichnessCuts(NamedTuple):
    names: list[str]
    redshift: Floats
    minimum: Floats  #: shape (cuts, redshifts)

    def at(self, cut: Integers, redshift: Floats) -> Floats:
        """The least observed richness that is selected; 0 where `cut` is -1."""
        result = np.zeros(len(cut))
        for index, minimum in enumerate(self.minimum):
            chosen = cut == index
            result[chosen] = np.interp(redshift[chosen], self.redshift, minimum)
        return result


class LensingSurvey(NamedTuple):
    sources: SourceRedshifts
    calibration: LensingCalibration
    inner_radius: float  #: Mpc/h in the fiducial cosmology
    #: Whether each annulus holds one source bin, as those made from source-level data do.
    bins_apart: bool = False

    @property
    def contamination(self) -> list[Contamination]:
        """The model for each source bin."""
        if not self.bins_apart:
            return [self.calibration.contamination] * len(self.sources.bins)
        return [self.calibration.contamination_by_bin[str(number)] for number in self.sources.bins]

    def apart(self) -> "LensingSurvey":
        """The same, for source-level data."""
        for number in self.sources.bins:
            if str(number) not in self.calibration.contamination_by_bin:
                raise InputError(
                    f"source-level data need the member contamination of source bin {number}, and the "
                    "published one is for bins 2 to 4 with 'center: optical', 'photo_z: dnf' and no "
                    "'contamination' of your own; give "
                    "'contamination_by_bin' in a 'calibration' file, or 'ignore' that bin of the n(z)"
                )
        return self._replace(bins_apart=True)


@dataclass(frozen=True)
class Survey:
    """All that is known before any cluster is found. `read_survey` reads one."""

    manifest: Manifest  #: what dataset.yaml says
    fields: Fields
    richness_cuts: RichnessCuts  #: the least richness that is selected, against redshift
    des_lensing: LensingSurvey | None  #: the wide survey's sources and calibration
    programmes: dict[str, Programme]  #: of pointed lensing

    def changed(self, **keys: Any) -> "Survey":
        """The same survey with these keys of its manifest replaced."""
        return replace(self, manifest=self.manifest.model_copy(update=keys))

    def with_lensing(self, lensing: LensingSurvey, **keys: Any) -> "Survey":
        """The same survey with this DES lensing, and these keys of its manifest's 'des_lensing' replaced."""
        assert self.manifest.des_lensing is not None
        declared = self.manifest.des_lensing.model_copy(update=keys)
        return replace(self.changed(des_lensing=declared), des_lensing=lensing)

    def with_targets_scaled(self, factor: float) -> "Survey":
        """The survey whose mocks follow up `factor` times as many clusters."""

        def scaled(declared: Any) -> Any:
            if not (targets := declared.targets):
                return declared
            count = {"count": round(factor * targets.count)}
            return declared.model_copy(update={"targets": targets.model_copy(update=count)})

        return self.changed(
            pointed_lensing={name: scaled(each) for name, each in self.manifest.pointed_lensing.items()},
            measurements={name: scaled(each) for name, each in self.manifest.measurements.items()},
        )

    def with_source_level(self, wanted: bool) -> "Survey":
        """The survey whose mocks have source-level DES shear, or else profiles."""
        if (lensing := self.des_lensing) is None or self.manifest.des_lensing is None:
            if wanted:
                raise InputError("the survey has no 'des_lensing', so its mocks can have no sources")
            return self
        lensing = lensing.apart() if wanted else lensing._replace(bins_apart=False)
        dropped = dict.fromkeys(("profiles", "other_profiles", "shape_noise"))
        return self.with_lensing(lensing, sources=SOURCES_FILE if wanted else None, **dropped)

    def richness_cut(self, field: Integers, redshift: Floats) -> Floats:
        """The richness that a cluster must exceed there, or 0."""
        return self.richness_cuts.at(self.fields.richness_cut[field], redshift)

    def selected_xi(self, table: Table, field: Integers) -> Floats:
        """The column 'xi' of detections in these fields, once it has passed their cuts."""
        xi = table.numbers("xi", within=(0, (self.manifest.xi_max or MAX_XI / 2) * (1 + ROUNDING)))
        self.require_above_cut(table, "xi", xi, self.fields.xi_min[field], field)
        return xi

    def require_above_cut(
        self, table: Table, name: str, values: Floats, cut: Floats, field: Integers
    ) -> None:
        table.require(
            ~(values < cut * (1 - ROUNDING)),
            lambda row: (
                f"'{name}' is {values[row]:g}, below the cut of {cut[row]:g} in the field "
                f"'{self.fields.name[field[row]]}'; remove the cluster or change the cut"
            ),
        )


def assemble_survey(
    manifest: Manifest, manifest_path: Path, tables: TableSource, *, needs_mass_bias: bool = True
) -> Survey:
    """Check the survey's tables against one another. A mass bias that is not needed may be any survey's."""
    field_table = tables(manifest.fields, "area_deg2")
    field_table.label = "name"
    cuts = RichnessCuts([], np.empty(0), np.empty((0, 0)))
    if manifest.richness_cuts:
        used = np.char.lower(field_table.text("richness_cut", optional=True))
        cuts = _richness_cuts(tables(manifest.richness_cuts, "redshift"), used, manifest)
        field_table.column("richness_cut")
    lensing = None
    if declared := manifest.des_lensing:
        own = read_yaml(manifest_path.parent / declared.calibration) if declared.calibration else {}
        if needs_mass_bias and manifest.mass_definition != "200c" and "mass_bias" not in own:
            raise InputError(
                f"{manifest_path}: the published DES calibration is for M200c; use 'mass_definition: 200c', "
                "or give your own 'mass_bias' in a 'calibration' file"
            )
        sources = read_source_redshifts(declared.source_redshifts, tables, declared.profiles)
        column = declared if needs_mass_bias else declared.model_copy(update={"inner_radius": 0.5})
        lensing = LensingSurvey(sources, read_calibration(column, manifest_path), declared.inner_radius)
        if declared.sources:
            with blaming(manifest_path):
                lensing = lensing.apart()
    programmes = {name: read_programme(each, tables) for name, each in manifest.pointed_lensing.items()}
    fields = _fields(field_table, cuts)
    field_table.require(
        fields.xi_min < (manifest.xi_max or MAX_XI), "'xi_min' is not below the dataset's xi_max"
    )
    return Survey(manifest, fields, cuts, lensing, programmes)


def _fields(table: Table, cuts: RichnessCuts) -> Fields:
    if not len(table):
        raise InputError(f"{table.source}: there are no fields; add at least one row")
    return Fields(
        name=table.unique_text("name"),
        survey=np.char.lower(table.text("survey")),
        area_deg2=table.numbers("area_deg2", unit="deg2", above=0),
        gamma=table.numbers("gamma", above=0, within=(0.01, 100)),
        redshift_slope_offset=table.numbers("redshift_slope_offset", within=(-5, 5)),
        xi_min=table.numbers("xi_min", within=(3, MAX_XI / 10)),
        richness_cut=table.references("richness_cut", cuts.names, "richness cut", optional=True),
        false_alpha=table.numbers("false_alpha", within=(0, 1e6), optional=True),
        false_beta=table.numbers("false_beta", above=0, within=(0, 100), optional=True),
    )


def _richness_cuts(table: Table, used: Strings, manifest: Manifest) -> RichnessCuts:
    redshift, order = sorted_redshifts(table)
    low, high = manifest.redshift_range
    if redshift[0] > low + ROUNDING or redshift[-1] < high - ROUNDING:
        raise InputError(
            f"{table.source}: 'redshift' runs from {redshift[0]:g} to {redshift[-1]:g}; "
            f"add rows to cover the redshift_range, {low:g} to {high:g}"
        )
    names = [name for name in dict.fromkeys(used.tolist()) if name and table.has(name)]
    minimum = [table.numbers(name, within=(1, 1000))[order] for name in names]
    return RichnessCuts(names, redshift, np.reshape(minimum, (len(names), len(redshift))))
