"""The CosmoSIS entry points of the abundance stage. See module.yaml."""

from spt_des_likelihood.stages.abundance import AbundanceStage

setup = AbundanceStage.setup
execute = AbundanceStage.execute
cleanup = AbundanceStage.cleanup
