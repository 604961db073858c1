"""Synthetic mass maps of triaxial NFW halos. They stand in for a simulation in tests, and in nothing else."""

import math
from os import PathLike
from pathlib import Path
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator
from scipy.spatial.transform import Rotation
from tqdm import tqdm

from spt_des_likelihood.cosmology.background import FIDUCIAL, background
from spt_des_likelihood.cosmology.grids import PIVOT_MASS
from spt_des_likelihood.dataset.documents import Schema, validated
from spt_des_likelihood.dataset.profiles import OUTER_RADIUS_TODAY
from spt_des_likelihood.lensing.nfw import Radius, enclosed, nfw_scales, shapes
from spt_des_likelihood.lensing.wide.wide_shear import CONCENTRATION
from spt_des_likelihood.numerics.arrays import Floats
from spt_des_likelihood.outputs import new_file

PIXELS = 192  # an even number keeps the cusp between pixels
#: Beyond the outermost annulus, in Mpc/h, for the centres that miss the halo's.
_MARGIN = 1.2
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(12)
#: The squared components of directions that cover one octant, and their shares of the sphere.
_POLAR, _AZIMUTH = np.meshgrid(((_NODES + 1) / 2) ** 2, np.cos((_NODES + 1) * math.pi / 4) ** 2)
_DIRECTIONS = np.dstack([(1 - _POLAR) * _AZIMUTH, (1 - _POLAR) * (1 - _AZIMUTH), _POLAR]).reshape(-1, 3)
_SHARES = np.outer(_WEIGHTS, _WEIGHTS).ravel() / 4

Mass = Annotated[float, Field(ge=1e13, le=1e16)]
Redshift = Annotated[float, Field(ge=0.01, le=3)]


class HaloShapes(Schema):
    """The concentration is log-normal about `concentration`, and so is ln(axis ratio)."""

    concentration: Annotated[float, Field(ge=1.5, le=15)] = CONCENTRATION
    concentration_scatter: Annotated[float, Field(ge=0, le=0.6)] = 0.3
    axis_ratio: Annotated[float, Field(ge=0.3, le=1)] = 0.6  #: minor over major


class Snapshots(Schema):
    """The redshifts and masses of the synthetic halos."""

    redshifts: list[Redshift] = Field([0.252, 0.470, 0.783, 0.963], min_length=1, max_length=20)  #: B Table 4
    halos: Annotated[int, Field(ge=10, le=5000)] = 200  #: in each
    mass_range: tuple[Mass, Mass] = (1.56e14, 1.5e15)  #: evenly filled in ln M200c

    @model_validator(mode="after")
    def _range_increases(self) -> Self:
        if self.mass_range[0] >= self.mass_range[1]:
            raise ValueError("'mass_range' must be the lowest, then the highest")
        return self


def draw_mass_map(
    mass: float,
    ln_expansion_rate: float,
    pixel_size: float,
    population: HaloShapes,
    generator: np.random.Generator,
) -> Floats:
    """The surface density, in h Msun / Mpc^2, of a triaxial NFW halo seen from a random side.

    `mass` is M200c in a sphere, in Msun/h, and `pixel_size` is in Mpc/h. The shape is (PIXELS, PIXELS).
    """
    concentration = population.concentration * generator.lognormal(0, population.concentration_scatter)
    ln_minor = math.log(population.axis_ratio) * generator.lognormal(0, 0.25)
    ln_axes = ln_minor * np.array([0, generator.uniform(0.3, 0.9), 1])
    # The density is NFW's in the radius sqrt(x' form x), whose ellipsoids have the volumes of spheres.
    principal = np.exp(-2 * (ln_axes - ln_axes.mean()))
    rotation = Rotation.from_quat(generator.standard_normal(4)).as_matrix()
    form = rotation * principal @ rotation.T
    projected = form[:2, :2] - np.outer(form[2, :2], form[2, :2]) / form[2, 2]

    stretch = np.sqrt(_DIRECTIONS @ principal)
    within_sphere = _SHARES @ (enclosed(concentration * stretch) / stretch**3) / enclosed(concentration)
    steps = (np.arange(PIXELS) - (PIXELS - 1) / 2) * pixel_size
    x, y = steps[: PIXELS // 2, None], steps
    radius = np.sqrt(projected[0, 0] * x**2 + 2 * projected[0, 1] * x * y + projected[1, 1] * y**2)
    inverse_scale, amplitude = nfw_scales(math.log(mass / PIVOT_MASS), ln_expansion_rate, concentration)
    surface, _ = shapes(Radius(radius, np.log(radius)), inverse_scale)
    half = surface * (amplitude / within_sphere / math.sqrt(form[2, 2]))
    return np.vstack([half, half[::-1, ::-1]])


def write_synthetic_halos(destination: str | PathLike[str], seed: int, **options: object) -> None:
    """Write mass maps of triaxial NFW halos to a new HDF5 file, `destination`, for `calibrate_mass_bias`.

    seed: the same one gives the same maps.
    redshifts: of the snapshots; by default, those of B Table 4.
    halos: in each snapshot; by default 200.
    mass_range: the lowest and highest M200c, in Msun/h; by default (1.56e14, 1.5e15).
    concentration, concentration_scatter: the median, 3.5, and the scatter in its logarithm, 0.3.
    axis_ratio: the median of the minor axis over the major, 0.6; 1 gives spheres.
    """
    import h5py

    shape_options = {name: options.pop(name) for name in HaloShapes.model_fields if name in options}
    population = validated(HaloShapes, shape_options, "synthetic halos")
    snapshots = validated(Snapshots, options, "synthetic halos")
    generator = np.random.default_rng(seed)
    redshift = np.repeat(snapshots.redshifts, snapshots.halos)
    mass = np.tile(np.geomspace(*snapshots.mass_range, snapshots.halos), len(snapshots.redshifts))
    pixel_size = (OUTER_RADIUS_TODAY / (1 + redshift) + _MARGIN) / (PIXELS / 2)
    ln_rate = background(FIDUCIAL).at(redshift)[1]
    about = f"SYNTHETIC triaxial NFW halos, not from a simulation: {population}, seed={seed}"
    with new_file(Path(destination)) as draft, h5py.File(draft, "w") as file:
        file.attrs.update(synthetic=True, omega_m=FIDUCIAL.omega_m, mass_definition="200c", description=about)
        file.update(mass=mass, redshift=redshift, pixel_size=pixel_size)
        planes = file.create_dataset("surface_density", (len(mass), PIXELS, PIXELS), dtype=np.float32)
        for row in tqdm(range(len(mass)), desc="halos", disable=None, leave=False):
            planes[row] = draw_mass_map(mass[row], ln_rate[row], pixel_size[row], population, generator)
