"""The cosmologies that the emulator covers, and samples of them for training and testing."""

import numpy as np

from spt_des_likelihood.cosmology.parameters import COSMOLOGY, Cosmology
from spt_des_likelihood.errors import ImpossiblePoint, InputError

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
#: The far end of that, where dark energy can outweigh matter at all times.
DOMINANT_DARK_ENERGY_RANGE: Box = FULL_RANGE | {"omega_m": (0.1, 0.3), "w": (-0.55, -0.33), "wa": (0.2, 0.55)}
#: The edge of the prior itself.
EDGE_RANGE: Box = FULL_RANGE | {"omega_m": (0.1, 0.4), "w": (-0.6, -0.33), "w + wa": (-0.05, -1e-4)}
MIN_OMCH2 = 0.04
CAMB_REMEDY = "use the exact spectrum: power = camb in the cosmology stage, or --power camb"
_RANGE_WITH_CURVATURE = FULL_RANGE | {"omega_k": (0.0, 0.0)}
_ROUNDING = 1e-9


def sample_cosmologies(box: Box, count: int, seed: int) -> list[Cosmology]:
    """Draw cosmologies that the emulator covers, a tenth of each coordinate on the box's faces."""
    generator = np.random.default_rng(seed)
    low, high = np.transpose(list(box.values()))
    cosmologies: list[Cosmology] = []
    while len(cosmologies) < count:
        fractions = np.clip(generator.uniform(-0.055, 1.055, len(box)), 0, 1)
        values = dict(zip(box, (low + fractions * (high - low)).tolist(), strict=True))
        if "w + wa" in values:
            values["wa"] = values.pop("w + wa") - values["w"]
        cosmology = Cosmology(**values)
        if cosmology.omch2 > MIN_OMCH2 and cosmology.w + cosmology.wa < 0:
            cosmologies.append(cosmology)
    return cosmologies


def check_range(cosmology: Cosmology) -> None:
    """Raise `InputError` outside `FULL_RANGE`. The message holds no value of a parameter."""
    for name, (low, high) in _RANGE_WITH_CURVATURE.items():
        if not low - _ROUNDING <= getattr(cosmology, name) <= high + _ROUNDING:
            covered = f"{name} from {low:g} to {high:g}" if low < high else f"{name} = {low:g}"
            raise InputError(
                f"[{COSMOLOGY}] leaves the emulator's range, {covered}; stay inside it, or {CAMB_REMEDY}"
            )


def check_prior(cosmology: Cosmology) -> None:
    """Raise `ImpossiblePoint` in the two corners of `FULL_RANGE` that the emulator's prior excludes."""
    if cosmology.omch2 <= MIN_OMCH2:
        raise ImpossiblePoint(
            f"omch2 is not above {MIN_OMCH2}, as the emulator requires (power = camb does not)"
        )
    if cosmology.w + cosmology.wa >= 0:
        raise ImpossiblePoint("w + wa is not below 0")
