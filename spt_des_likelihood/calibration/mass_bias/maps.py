"""Read projected mass maps of simulated halos; docs/calibration.md gives the format."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import h5py
import numpy as np
from pydantic import Field

from spt_des_likelihood.cosmology.background import CRITICAL_DENSITY_TODAY, FIDUCIAL, background
from spt_des_likelihood.cosmology.grids import MAX_CLUSTER_REDSHIFT
from spt_des_likelihood.dataset.documents import AnyCase, Schema, validated
from spt_des_likelihood.dataset.tables.chunks import read_chunks
from spt_des_likelihood.dataset.tables.descriptions import TableLayout, column_key
from spt_des_likelihood.dataset.tables.hdf5 import unit_of
from spt_des_likelihood.dataset.tables.units import LENGTH, MASS, SURFACE_DENSITY, conversion_factor
from spt_des_likelihood.errors import InputError, blaming
from spt_des_likelihood.lensing.mass_maps import MassMap
from spt_des_likelihood.numerics.arrays import Floats, Integers

MAX_MAPS, MAX_PIXELS, MAX_SNAPSHOTS = 100_000, 2048, 20
MIN_HALOS_PER_SNAPSHOT = 10
#: In Mpc/h. Coarser pixels smooth the shear in the innermost annulus by over 1%.
_MAX_PIXEL_SIZE = 0.1
#: The mass within this radius, in Mpc/h, tests a map's units and centre.
_APERTURE = 1.0
#: The median mass in the cylinder of a halo's radius, over its own. NFW gives 1.2 to 1.3.
_CYLINDER_RANGE = (0.95, 1.75)


class _Attributes(Schema):
    omega_m: Annotated[float, Field(gt=0.05, le=1)] = FIDUCIAL.omega_m
    mass_definition: Annotated[str, AnyCase] = "200c"
    synthetic: bool = False


class MapFile:
    """An HDF5 file of maps. Their masses, redshifts and scales are checked here, and each map as read."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if not path.is_file() or not h5py.is_hdf5(path):
            raise InputError(f"{path}: {'not an HDF5 file' if path.is_file() else 'there is no such file'}")
        with h5py.File(path) as file:
            shape: tuple[int, ...] = getattr(file.get("surface_density"), "shape", ())
            stated = {column_key(key): _plain(value) for key, value in file.attrs.items()}
            given = {key: stated[key] for key in _Attributes.model_fields if key in stated}
            columns = ["mass", "redshift", "pixel_size", *["halo"] * ("halo" in map(column_key, file))]
            _refuse_unread_units(path, file, columns)
            with blaming(f"{path}, 'surface_density'"):
                unit = unit_of(file.get("surface_density", file))
                self._to_our_unit = conversion_factor(unit, SURFACE_DENSITY)
        if len(shape) != 3 or shape[1] != shape[2] or not 0 < shape[0] <= MAX_MAPS or shape[1] > MAX_PIXELS:
            raise InputError(
                f"{path}: 'surface_density' must have shape (maps, n, n), with 1 to {MAX_MAPS} maps and "
                f"n up to {MAX_PIXELS}; {f'it has {shape}' if shape else 'there is none'}"
            )
        self.attributes = validated(_Attributes, given, path)
        self.background = background(FIDUCIAL._replace(omega_m=self.attributes.omega_m))
        layout = TableLayout.model_validate({"extension": "/"})
        table = next(read_chunks(path, columns, layout, rows=MAX_MAPS + 1), None)
        if table is None or len(table) != shape[0]:
            raise InputError(f"{path}: {', '.join(columns)} need one entry for each of the {shape[0]} maps")
        self.mass = table.numbers("mass", unit=MASS, within=(1e13, 1e16))
        self.pixel_size = table.numbers("pixel_size", unit=LENGTH, above=0, within=(0, _MAX_PIXEL_SIZE))
        self._pixels = shape[1]
        self.redshift = table.numbers("redshift", within=(0.01, MAX_CLUSTER_REDSHIFT)).round(4)
        #: The redshifts, and each map's place among them.
        self.snapshots, self.snapshot = np.unique(self.redshift, return_inverse=True)
        labels = table.text("halo") if table.has("halo") else np.arange(len(table))
        #: Projections of one halo, in one snapshot, share a number.
        self.halo: Integers = np.unique(np.c_[self.snapshot, labels], axis=0, return_inverse=True)[1].ravel()
        halos = np.bincount(self.snapshot[np.unique(self.halo, return_index=True)[1]])
        if len(halos) > MAX_SNAPSHOTS or halos.min() < MIN_HALOS_PER_SNAPSHOT:
            raise InputError(
                f"{path}: 'redshift' has {len(halos)} values, one with only {halos.min()} halos; give up to "
                f"{MAX_SNAPSHOTS} snapshots of at least {MIN_HALOS_PER_SNAPSHOT} halos"
            )
        if max(np.ptp(np.log(self.mass[self.snapshot == each])) for each in range(len(halos))) < np.log(1.5):
            raise InputError(
                f"{path}: the masses span too little to give a slope; add lighter or heavier halos"
            )

    def read(self, rows: Integers, reach: float) -> Iterator[MassMap]:
        """The maps in these rows, which must extend `reach` Mpc/h from their centres."""
        steps = np.arange(self._pixels) - (self._pixels - 1) / 2
        radius = np.hypot.outer(steps, steps)
        halo_radius, cylinders = self._halo_radius(), []
        with h5py.File(self.path) as file:
            planes = file["surface_density"]
            for row in rows:
                surface, pixel = planes[row].astype(float) * self._to_our_unit, self.pixel_size[row]
                where = f"{self.path}, map {row}"
                if steps[-1] * pixel < reach:
                    raise InputError(
                        f"{where}: it reaches {steps[-1] * pixel:.2f} Mpc/h from its centre, "
                        f"and must reach {reach:.2f}"
                    )
                if not np.isfinite(surface).all():
                    raise InputError(
                        f"{where}: 'surface_density' is not finite everywhere; correct or remove the map"
                    )
                share = surface[radius < _APERTURE / pixel].sum() * pixel**2 / self.mass[row]
                if not 0.1 < share < 100:
                    raise InputError(
                        f"{where}: it has {share:.2g} times the halo's mass within {_APERTURE:g} Mpc/h of "
                        "its centre; centre it on the halo, and give 'surface_density' in h Msun / Mpc^2"
                    )
                cylinders.append(surface[radius < halo_radius[row] / pixel].sum() * pixel**2 / self.mass[row])
                # Before the last map, as the caller need not ask for another.
                if len(cylinders) == len(rows) >= MIN_HALOS_PER_SNAPSHOT:
                    self._check_scale(float(np.median(cylinders)))
                yield MassMap(surface, pixel)

    def _halo_radius(self) -> Floats:
        """In physical Mpc/h."""
        definition, omega_m = self.attributes.mass_definition, self.attributes.omega_m
        density = omega_m * (1 + self.redshift) ** 3 + (1 - omega_m) * definition.endswith("c")
        contrast = float(definition[:-1])
        return np.cbrt(3 * self.mass / (4 * np.pi * contrast * density * CRITICAL_DENSITY_TODAY))

    def _check_scale(self, cylinder: float) -> None:
        """A lost factor of h or of 1 + z is within one halo's scatter, but not within that of many."""
        if not _CYLINDER_RANGE[0] < cylinder < _CYLINDER_RANGE[1]:
            raise InputError(
                f"{self.path}: within a halo's radius the maps typically hold {cylinder:.2f} times its mass, "
                "where about 1.25 is expected; give 'surface_density' in h Msun / Mpc^2, 'mass' in Msun/h "
                "and 'pixel_size' in Mpc/h, all physical and not comoving"
            )


def _refuse_unread_units(path: Path, file: Any, columns: list[str]) -> None:
    """Only a dataset's own 'unit' is read, so any other word on units would be lost."""
    for name in ("/", "surface_density", *columns):
        for key, value in getattr(file.get(name), "attrs", {}).items():
            word = key.lower()
            is_read = name != "/" and word in ("unit", "units", "bunit")
            text = str(value.decode() if isinstance(value, bytes) else value).lower()
            is_comoving = text not in ("0", "false", "no") if "comoving" in word else text == "comoving"
            if is_comoving or (re.search("(^|_)unit|units?$", word) and not is_read):
                raise InputError(
                    f"{path}: the attribute '{key}' of '{name}' is {value}, which is not applied; give "
                    "physical values, state each dataset's unit in its attribute 'unit', and remove that one"
                )


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value
