"""The dataset that a calibration step starts from, and what earlier steps left in it."""

from itertools import takewhile
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from spt_des_likelihood.dataset.catalogue import Dataset, assemble_dataset
from spt_des_likelihood.dataset.documents import read_text, read_yaml, validated
from spt_des_likelihood.dataset.manifest import FILE_NAME, DesLensingManifest, Manifest
from spt_des_likelihood.dataset.survey import LensingSurvey
from spt_des_likelihood.dataset.tables.files import tables_in
from spt_des_likelihood.errors import InputError

Location = str | PathLike[str]

#: The folder, inside a dataset, of the steps' figures, samples and summaries.
RECORDS = "calibration"
_PUBLISHED_RADII = (0.5, 0.8)


class StepInput(NamedTuple):
    """A dataset, with the files that a step needs in order to write a changed copy of it."""

    path: Path  #: of the manifest
    manifest: Manifest
    own_parts: dict[str, Any]  #: those of the calibration that are not the published ones
    dataset: Dataset
    #: False until mass-bias has run for an inner radius or a mass definition that has no published table.
    complete: bool

    @property
    def folder(self) -> Path:
        return self.path.parent

    @property
    def heading(self) -> str:
        """The comment lines at the top of the dataset's calibration file."""
        name = self.manifest.des_lensing and self.manifest.des_lensing.calibration
        lines = read_text(self.folder / name).splitlines(keepends=True) if name else []
        return "".join(takewhile(lambda line: line.startswith("#"), lines))

    def lensing(self) -> tuple[DesLensingManifest, LensingSurvey]:
        """The wide lensing, as the manifest declares it and as it was read. It must exist."""
        if self.manifest.des_lensing is None or self.dataset.survey.des_lensing is None:
            raise InputError(f"{self.path}: there is no 'des_lensing'; run `calibrate shear` first")
        return self.manifest.des_lensing, self.dataset.survey.des_lensing


def read_input(location: Location) -> StepInput:
    """Read a dataset's folder or manifest as `read_dataset` does, but the mass bias may be still to come."""
    path = Path(location).expanduser()
    path = path if path.is_file() else path / FILE_NAME
    manifest = validated(Manifest, read_yaml(path), path)
    lensing = manifest.des_lensing
    own_parts = read_yaml(path.parent / lensing.calibration) if lensing and lensing.calibration else {}
    is_published = lensing and lensing.inner_radius in _PUBLISHED_RADII and manifest.mass_definition == "200c"
    complete = bool(not lensing or is_published or "mass_bias" in own_parts)
    dataset = assemble_dataset(manifest, path, tables_in(path.parent), needs_mass_bias=complete)
    return StepInput(path, manifest, own_parts, dataset, complete)
