"""The CosmoSIS entry points of the cosmology stage. See module.yaml."""

from spt_des_likelihood.stages.cosmology import CosmologyStage

setup = CosmologyStage.setup
execute = CosmologyStage.execute
cleanup = CosmologyStage.cleanup
