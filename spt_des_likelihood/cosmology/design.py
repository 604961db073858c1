"""The cosmologies that the emulator covers, and samples of them for training and testing."""

import numpy as np

from spt_des_likelihood.cosmology.parameters import Cosmology
from spt_des_likelihood.errors import ImpossiblePoint

Box = dict[str, tuple[float, float]]

FULL_RANGE: Box = {
    "omega_m": (0.1, 0.5),
    "h0": (0.55, 0.9),
    "ombh2": (0.018, 0.027),
    "n_s": (0.84, 1.1),
    "mnu": (0.0, 0.6),
    "w": (-2.5, -0.33),
    "wa": (-1.0, 1.0),
}
#: The priors of lcdm.ini and wcdm.ini, with ombh2 and n_s set free. Training is densest here.
CORE_RANGE: Box = FULL_RANGE | {"omega_m": (0.232, 0.4), "h0": (0.58, 0.82), "wa": (0.0, 0.0)}
#: Where w + wa nears 0 and dark energy matters at recombination.
EARLY_DARK_ENERGY_RANGE: Box = FULL_RANGE | {"w": (-1.2, -0.33), "wa": (0.0, 1.0)}
MIN_OMCH2 = 0.04
_ROUNDING = 1e-9


def sample_cosmologies(box: Box, count: int, seed: int) -> list[Cosmology]:
    """Draw cosmologies that the emulator covers, a tenth of each coordinate on the box's faces."""
    generator = np.random.default_rng(seed)
    low, high = np.transpose(list(box.values()))
    cosmologies: list[Cosmology] = []
    while len(cosmologies) < count:
        fractions = np.clip(generator.uniform(-0.055, 1.055, len(box)), 0, 1)
        cosmology = Cosmology(**dict(zip(box, (low + fractions * (high - low)).tolist(), strict=True)))
        if cosmology.omch2 > MIN_OMCH2 and cosmology.w + cosmology.wa < 0:
            cosmologies.append(cosmology)
    return cosmologies


def outside_range(cosmology: Cosmology) -> str | None:
    """Name the first parameter that is outside `FULL_RANGE`, with the range, if one is."""
    for name, (low, high) in (FULL_RANGE | {"omega_k": (0.0, 0.0)}).items():
        if not low - _ROUNDING <= getattr(cosmology, name) <= high + _ROUNDING:
            return f"{name} from {low:g} to {high:g}" if low < high else f"{name} = {low:g} only"
    return None


def check_covered(cosmology: Cosmology) -> None:
    """Raise `ImpossiblePoint` unless the emulator was trained on cosmologies like this one."""
    if covered := outside_range(cosmology):
        raise ImpossiblePoint(f"the emulator covers {covered}")
    if cosmology.omch2 <= MIN_OMCH2:
        raise ImpossiblePoint(f"the emulator covers omch2 above {MIN_OMCH2}")
    if cosmology.w + cosmology.wa >= 0:
        raise ImpossiblePoint("the emulator covers w + wa below 0")
