"""Time whole CosmoSIS calls against a fixed workload that stands for the collaboration's pipeline."""

import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr
from threadpoolctl import threadpool_limits

from spt_des_likelihood.stages.posterior import Overrides, build_pipeline

#: One call of the collaboration's pipeline on the real sample took 21 s on a 2.8 GHz Xeon, which
#: was this many times the cost of a million normal CDFs there.
REFERENCE_IN_YARDSTICKS = 1680
#: Points are drawn within this share of each prior's width about the starting values.
_SPREAD = 0.1


class Timings(NamedTuple):
    """CPU seconds on one thread."""

    call: float
    stages: dict[str, float]
    reference_call: float


def _yardstick() -> float:
    arguments = np.random.default_rng(0).standard_normal(1_000_000)
    costs = []
    for _ in range(21):
        start = time.process_time()
        ndtr(arguments)
        costs.append(time.process_time() - start)
    return float(np.median(costs))


def time_pipeline(ini: Path, overrides: Overrides, *, calls: int) -> Timings:
    """The mean cost of a call, with every parameter changed between calls."""
    pipeline = build_pipeline(ini, overrides)
    start = pipeline.normalize_vector(pipeline.start_vector())
    low, high = np.maximum(start - _SPREAD, 0), np.minimum(start + _SPREAD, 1)
    points = [
        pipeline.denormalize_vector(each)
        for each in np.random.default_rng(0).uniform(low, high, (calls, len(start)))
    ]
    stages = dict.fromkeys((module.name for module in pipeline.modules), 0.0)
    with threadpool_limits(1):
        pipeline.run_results(points[-1])
        began = time.process_time()
        for point in points:
            pipeline.run_results(point)
        call = (time.process_time() - began) / calls
        for point in points:
            block = pipeline.build_starting_block(point)
            for module in pipeline.modules:
                began = time.process_time()
                module.execute(block)
                stages[module.name] += (time.process_time() - began) / calls
        return Timings(call, stages, REFERENCE_IN_YARDSTICKS * _yardstick())
