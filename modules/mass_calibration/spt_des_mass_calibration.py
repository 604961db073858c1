"""The CosmoSIS entry points of the mass calibration stage. See module.yaml."""

from spt_des_likelihood.stages.mass_calibration import MassCalibrationStage

setup = MassCalibrationStage.setup
execute = MassCalibrationStage.execute
cleanup = MassCalibrationStage.cleanup
