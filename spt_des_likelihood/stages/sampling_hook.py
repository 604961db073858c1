"""CosmoSIS runs this file just before it samples. See `sampling.py`."""

from spt_des_likelihood.stages.sampling import prepare_run

prepare_run()
