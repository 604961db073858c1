"""The CosmoSIS entry points of the mass function stage. See module.yaml."""

from spt_des_likelihood.stages.mass_function import MassFunctionStage

setup = MassFunctionStage.setup
execute = MassFunctionStage.execute
cleanup = MassFunctionStage.cleanup
