"""The CosmoSIS entry points of the lensing stage. See module.yaml."""

from spt_des_likelihood.stages.lensing import LensingStage

setup = LensingStage.setup
execute = LensingStage.execute
cleanup = LensingStage.cleanup
