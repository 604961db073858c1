"""What is uncertain about a lensing survey, and draws of what it may really be (B Sec. V.2.1)."""

import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from spt_des_likelihood.calibration.inputs import RECORDS, StepInput
from spt_des_likelihood.calibration.miscentering.offset_posterior import centre_model
from spt_des_likelihood.calibration.miscentering.offsets import NAMES_WITHOUT_XRAY
from spt_des_likelihood.dataset.calibration import Contamination, Miscentering
from spt_des_likelihood.dataset.documents import Schema, read_yaml, validated
from spt_des_likelihood.dataset.source_redshifts import SourceRedshifts, source_redshifts_from
from spt_des_likelihood.dataset.tables.descriptions import redshift_file
from spt_des_likelihood.dataset.tables.files import read_table
from spt_des_likelihood.dataset.tables.formats import open_tables
from spt_des_likelihood.dataset.tables.table import Table
from spt_des_likelihood.errors import InputError
from spt_des_likelihood.numerics.arrays import Floats

Error = Annotated[float, Field(ge=0, le=0.3)]
Bias = Annotated[float, Field(ge=-0.5, le=0.5)]
#: The sources of uncertainty that vary between realisations, as the error budget lists them.
EFFECTS = (
    "source_redshifts",
    "shear_bias",
    "miscentering",
    "contamination",
    "scaling_relations",
    "halo_sample",
)
_KEY_COLUMNS = {"miscentering": "kappa", "contamination": "richness_slope"}


class Systematics(Schema):
    """The keys of a systematics file. Each dictionary is by the number of the source bin."""

    redshift_error: dict[int, Error] | None = None  #: of a shift in the whole n(z)
    realisations: str | None = None  #: a two-point file, with an extension for each n(z)
    shear_bias: dict[int, Bias] | None = None  #: m; by default, from the realisations' normalisation
    shear_bias_error: dict[int, Error] | None = None
    nonlinear_shear_bias: Annotated[float, Field(ge=-5, le=5)] = 0.0  #: the factor on g^3
    nonlinear_shear_bias_error: Annotated[float, Field(ge=0, le=5)] = 0.0
    miscentering: bool = True
    contamination: bool = True
    large_scale_structure: bool = True

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if (self.redshift_error is None) == (self.realisations is None):
            raise ValueError("give either 'redshift_error' or 'realisations'")
        is_paired = (self.shear_bias is None) == (self.shear_bias_error is None)
        if not (is_paired and (self.shear_bias or self.realisations)):
            raise ValueError("give both 'shear_bias' and 'shear_bias_error' for each bin, even if they are 0")
        return self


class TrueSources(NamedTuple):
    """For each bin, the sources' redshifts, and their shares times 1 + m."""

    redshift: Floats
    share: Floats
    nonlinear_bias: float


class Uncertainties:
    """What the truth may be, from a systematics file and from the samples that earlier steps left."""

    def __init__(self, path: Path, start: StepInput) -> None:
        self.settings = validated(Systematics, read_yaml(path), path)
        declared, lensing = start.lensing()
        self._bins, self._path = lensing.sources.bins, path
        self._shift_error = self._by_bin("redshift_error")
        self._bias, self._bias_error = self._by_bin("shear_bias"), self._by_bin("shear_bias_error")
        versions = self._read_realisations() if self.settings.realisations else [lensing.sources]
        self._redshift = versions[0].redshift
        counts = np.array([each.counts for each in versions])
        self._shares = counts / counts.sum(axis=2, keepdims=True)
        self._amplitudes = self._own_amplitudes(counts)

        fitted = lensing.calibration
        readers: dict[str, Callable[[Table], list[Any]]] = {
            "miscentering": lambda table: miscentering_samples(table, fitted.miscentering, declared.center),
            "contamination": lambda table: contamination_samples(table, fitted.contamination),
        }
        self.notes: list[str] = []
        #: What the truth of those two may be. A list is empty if the uncertainty is not known.
        self.samples = {step: self._own_samples(start, step, read) for step, read in readers.items()}

    def _by_bin(self, key: str) -> Floats:
        values = getattr(self.settings, key)
        if values is not None and (missing := [number for number in self._bins if number not in values]):
            raise InputError(f"{self._path}: '{key}' has no entry for source bin {missing[0]}; add one")
        return np.array([values[number] if values else 0.0 for number in self._bins])

    def _read_realisations(self) -> list[SourceRedshifts]:
        path = self._path.parent / str(self.settings.realisations)
        layout = redshift_file(path.name)
        with open_tables(path, layout, ["z_mid"], ()) as tables:
            found = [each for each in tables if each.count_of(["z_mid"]) and "lens" not in each.name.lower()]
            chosen = [each for each in found if re.search("reali[sz]ation", each.name.lower())] or found
            versions = []
            for each in chosen:
                table = each.whole()
                table.source = f"{path} [{each.name}]"
                versions.append(source_redshifts_from(table, layout).select(self._bins, table.source))
        if len(versions) < 2 or not all(np.array_equal(x.redshift, versions[0].redshift) for x in versions):
            raise InputError(
                f"{path}: give two or more extensions in the two-point layout, with the same Z_MID"
            )
        return versions

    def _own_amplitudes(self, counts: Floats) -> Floats:
        """1 + m, which is either each n(z)'s integral or the sum of its rows; 1 if the settings give m."""
        if self.settings.shear_bias:
            return np.ones(counts.shape[:2])
        for amplitudes in (counts.sum(axis=2), (counts / np.gradient(self._redshift)).sum(axis=2)):
            if np.all(np.abs(amplitudes - 1) < 0.2) and amplitudes.std(axis=0).max() > 1e-5:
                return amplitudes
        raise InputError(
            f"{self._path}: the realisations are not normalised to 1 + m; give 'shear_bias' and its error"
        )

    def sources(self, deviates: Floats, version: int, varied: Collection[str]) -> TrueSources:
        """A realisation of the n(z) and the shear bias, each at its mean unless it is `varied`.

        `deviates` are unit normals of shape (3, bins), and `version` picks one of the tabulated n(z).
        """
        redshifts, bias = "source_redshifts" in varied, "shear_bias" in varied
        shift, linear, (cubic, *_) = deviates
        version %= len(self._shares)
        share = self._shares[version] if redshifts else self._shares.mean(axis=0)
        amplitude = self._amplitudes[version] if bias else self._amplitudes.mean(axis=0)
        amplitude = amplitude + self._bias + bias * self._bias_error * linear
        return TrueSources(
            self._redshift + (redshifts * self._shift_error * shift)[:, None],
            share * amplitude[:, None],
            self.settings.nonlinear_shear_bias + bias * self.settings.nonlinear_shear_bias_error * cubic,
        )

    def _own_samples(self, start: StepInput, step: str, read: Callable[[Table], list[Any]]) -> list[Any]:
        """An earlier step's samples. `read` gives none unless the dataset's calibration is their mean."""
        path = start.folder / RECORDS / f"{step}_samples.csv"
        if not getattr(self.settings, step):
            return []
        if path.exists() and (samples := read(read_table(path, _KEY_COLUMNS[step]))):
            return samples
        self.notes.append(f"The {step} is not from `calibrate {step}`, so its uncertainty is left out.")
        return []


def miscentering_samples(table: Table, fitted: Miscentering, centre: str) -> list[Miscentering]:
    """A distribution for each row of samples, or none if the samples do not average to `fitted`."""
    points = np.transpose([table.numbers(name, within=(0, 10)) for name in NAMES_WITHOUT_XRAY])
    typical = centre_model(points, centre, fitted.richness_exponent)
    found, stated = ([each.rho, each.sigma_0, each.sigma_1] for each in (typical, fitted))
    if not np.allclose(found, stated, rtol=1e-3):
        return []
    return [centre_model(point[None], centre, fitted.richness_exponent) for point in points]


def contamination_samples(table: Table, fitted: Contamination) -> list[Contamination]:
    """A model for each row of samples, or none if the samples do not average to `fitted`."""
    scalars = fitted.model_dump(exclude={"redshifts", "amplitudes"})
    means = scalars | {f"amplitude_{n}": value for n, value in enumerate(fitted.amplitudes)}
    if not all(map(table.has, means)):
        return []
    points = np.transpose([table.numbers(name) for name in means])
    if not np.allclose(points.mean(axis=0), list(means.values()), atol=1e-3):
        return []
    return [
        fitted.model_copy(update=dict(zip(scalars, point, strict=False), amplitudes=point[len(scalars) :]))
        for point in points.tolist()
    ]
