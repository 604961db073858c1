"""Cosmology from SPT galaxy clusters, with masses calibrated by weak lensing. See docs/python.md."""

from importlib import import_module
from typing import Any

# Imported on first use, so that the command line and single stages start quickly.
_MODULES = {
    "AverageProfileLikelihood": "likelihood.single_point",
    "ClusterLikelihood": "likelihood.single_point",
    "Dataset": "dataset.catalogue",
    "Evaluation": "likelihood.single_point",
    "ImpossiblePoint": "errors",
    "InputError": "errors",
    "Mock": "mocks.draw",
    "calibrate_contamination": "calibration.contamination.fitting",
    "calibrate_mass_bias": "calibration.mass_bias.budget",
    "calibrate_miscentering": "calibration.miscentering.fitting",
    "calibrate_shear": "calibration.shear.measurement",
    "draw_mock": "mocks.draw",
    "read_dataset": "dataset.folder",
    "read_survey": "dataset.folder",
    "read_values": "dataset.values",
    "write_mock_sky": "mocks.sky_files",
    "write_synthetic_halos": "mocks.triaxial",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
