"""What a calibration step found, and the copy of the dataset that holds it."""

import shutil
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from matplotlib.figure import Figure

from spt_des_likelihood.calibration.inputs import RECORDS, Location, StepInput, read_input
from spt_des_likelihood.dataset.manifest import FILE_NAME
from spt_des_likelihood.dataset.tables.files import write_table
from spt_des_likelihood.dataset.tables.hdf5 import copy_file
from spt_des_likelihood.outputs import new_folder

Columns = Mapping[str, Any]

#: In the order in which they build on one another. But for shear, each names a part of the calibration.
STEPS = ("shear", "miscentering", "contamination", "mass_bias")
CALIBRATION_FILE = "des_calibration.yaml"


class Estimate(NamedTuple):
    """One result of a step, with its standard deviation if it has one."""

    value: float
    error: float | None = None


@dataclass(frozen=True)
class CalibrationStep:
    """What a step found. `str` gives its `estimates` and `notes`, and `write` saves it with the dataset."""

    name: str
    start: StepInput
    estimates: dict[str, Estimate]
    notes: list[str]
    figure: Callable[[], Figure]
    #: Samples and diagnostics, saved as calibration/NAME_KEY.csv.
    tables: dict[str, Columns]
    #: All the dataset's own parts of the calibration, after this step.
    parts: dict[str, Any]
    #: A new 'des_lensing', and the tables that it names.
    lensing: dict[str, Any] | None = None
    lensing_tables: dict[str, Columns] = field(default_factory=dict)
    #: Saved as calibration/NAME_KEY.yaml.
    documents: dict[str, dict[str, Any]] = field(default_factory=dict)
    #: Comment lines to head the calibration file, in place of those that it has.
    heading: str | None = None

    def __str__(self) -> str:
        width = max(map(len, self.estimates))
        rows = (
            f"{name:{width}} {value:10.4g}" + ("" if error is None else f" +- {error:.2g}")
            for name, (value, error) in self.estimates.items()
        )
        return "\n".join([*rows, *self.notes])

    def write(self, destination: Location) -> list[str]:
        """Save the dataset, with this step's result in it, in a new folder. Returns what is still to do."""
        with new_folder(Path(destination)) as folder:
            self._write_dataset(folder)
            self._write_records(folder / RECORDS)
            written = read_input(folder)
        return self._still_to_do(written)

    @property
    def _dropped(self) -> set[str]:
        """The parts of the calibration that no longer apply."""
        return self.start.own_parts.keys() - self.parts.keys()

    def _write_dataset(self, folder: Path) -> None:
        manifest = self.start.manifest.model_dump(mode="json", exclude_unset=True, exclude_none=True)
        kept = manifest.pop("des_lensing", {})
        kept.pop("calibration", None)
        ours = {FILE_NAME, CALIBRATION_FILE, RECORDS, *self.lensing_tables}
        manifest = _copy_named_files(manifest, self.start.folder, folder, ours)
        if lensing := self.lensing or _copy_named_files(kept, self.start.folder, folder, ours):
            manifest["des_lensing"] = lensing | ({"calibration": CALIBRATION_FILE} if self.parts else {})
            if self.parts:
                heading = self.start.heading if self.heading is None else self.heading
                _write_yaml(folder / CALIBRATION_FILE, self.parts, heading * (not self._dropped))
        for name, columns in self.lensing_tables.items():
            write_table(folder / name, columns)
        _write_yaml(folder / FILE_NAME, manifest)

    def _write_records(self, records: Path) -> None:
        records.mkdir(exist_ok=True)
        for step in set(STEPS) - {self.name} - self._dropped:
            for earlier in (self.start.folder / RECORDS).glob(f"{step}[._]*"):
                shutil.copyfile(earlier, records / earlier.name)
        (records / f"{self.name}.txt").write_text(f"{self}\n", encoding="utf-8")
        self.figure().savefig(records / f"{self.name}.png", dpi=110)
        for key, columns in self.tables.items():
            write_table(records / f"{self.name}_{key}.csv", columns)
        for key, content in self.documents.items():
            _write_yaml(records / f"{self.name}_{key}.yaml", content)

    def _still_to_do(self, written: StepInput) -> list[str]:
        if written.manifest.des_lensing is None:
            return ["The dataset has no shear yet; `calibrate shear` will adopt this result."]
        to_do, missing = [], [] if written.complete else ["mass_bias"]
        if published := [step for step in STEPS[1:] if step not in [*self.parts, *missing]]:
            to_do.append(f"Still from the published DES Y3 tables: {', '.join(published)}.")
        if older := [step for step in STEPS[max(2, STEPS.index(self.name) + 1) :] if step in self.parts]:
            to_do.append(f"Calibrated before this step, so run again: {', '.join(older)}.")
        if missing:
            to_do.append("No published mass bias applies; run `calibrate mass-bias` before any fit.")
        return to_do


def _copy_named_files(entry: Any, source: Path, target: Path, reserved: Collection[str]) -> Any:
    """Copy each file that a manifest's `entry` names, and return the entry for the copy."""
    if isinstance(entry, dict) and isinstance(entry.get("file"), str):  # its other words are not files
        return entry | {"file": _copy_named_files(entry["file"], source, target, reserved)}
    if isinstance(entry, dict):
        return {key: _copy_named_files(value, source, target, reserved) for key, value in entry.items()}
    if not (isinstance(entry, str) and (source / entry).is_file()):
        return entry
    name = Path(entry).name
    while name in reserved or (target / name).exists():
        name = f"_{name}"
    copy_file(source / entry, target / name)
    return name


def _write_yaml(path: Path, content: dict[str, Any], heading: str = "") -> None:
    path.write_text(heading + yaml.safe_dump(content, sort_keys=False), encoding="utf-8")


def rounded(values: Any) -> Any:
    """Plain floats of five significant digits, for a calibration file."""
    if isinstance(values, dict):
        return {key: rounded(value) for key, value in values.items()}
    return [rounded(each) for each in values] if hasattr(values, "__len__") else float(f"{values:.5g}")


def panels(rows: int, columns: int) -> tuple[Figure, Any]:
    """A figure for a step's diagnostics, and its axes in reading order."""
    figure = Figure(figsize=(4.6 * columns, 3.7 * rows), layout="constrained")
    return figure, figure.subplots(rows, columns).flat
