"""The CosmoSIS entry points of the average-profile stage. See module.yaml."""

from spt_des_likelihood.stages.average_profiles import AverageProfilesStage

setup = AverageProfilesStage.setup
execute = AverageProfilesStage.execute
cleanup = AverageProfilesStage.cleanup
