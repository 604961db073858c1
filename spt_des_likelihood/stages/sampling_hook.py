"""CosmoSIS runs this file just before it samples. See `sampling.py`."""

from collections import deque

import numpy as np
from cosmosis.samplers.emcee import emcee_sampler

from spt_des_likelihood.stages.sampling import prepare_run


class EmceeSampler(emcee_sampler.EmceeSampler):
    """It takes the place of CosmoSIS's own, whose time and memory grow with the chain."""

    def resume(self) -> None:
        if self.output.resumed:
            with open(self.output._filename, encoding="utf-8") as file:
                last = deque(
                    enumerate((line for line in file if not line.startswith("#")), start=1), self.nwalkers
                )
            self.p0 = np.loadtxt([line for _, line in last], ndmin=2)[:, : self.ndim]
            self.num_samples = last[-1][0] // self.nwalkers
            print(f"Resuming emcee after {self.num_samples} of {self.samples} steps")

    def execute(self) -> None:
        self.ensemble.reset()
        self.nsteps: int = min(self.nsteps, self.samples - self.num_samples)
        super().execute()


prepare_run()
