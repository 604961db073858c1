"""Time whole CosmoSIS calls against a fixed workload that stands for the collaboration's pipeline."""

import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr
from threadpoolctl import threadpool_limits

from spt_des_likelihood.numerics.arrays import Floats
from spt_des_likelihood.stages.posterior import Overrides, build_pipeline

#: One call of the collaboration's pipeline on the real sample took 21 s on a 2.8 GHz Xeon, which
#: was this many times the cost of a million normal CDFs there.
REFERENCE_IN_YARDSTICKS = 1680
#: Points are drawn within this share of each prior's width about the starting values.
_SPREAD = 0.1
_SECONDS = 4


class Timings(NamedTuple):
    """CPU seconds, or seconds by the clock where a call has several threads."""

    call: float
    stages: dict[str, float]
    reference_call: float


def yardstick() -> float:
    """The CPU seconds that a million normal CDFs take here."""
    arguments = np.random.default_rng(0).standard_normal(1_000_000)
    costs = []
    for _ in range(21):
        start = time.process_time()
        ndtr(arguments)
        costs.append(time.process_time() - start)
    return float(np.median(costs))


def time_calls(ini: Path, overrides: Overrides, *, calls: int | None = None) -> Timings:
    """The mean cost of a call, with every parameter changed between calls."""
    pipeline = build_pipeline(ini, overrides)
    start = pipeline.normalize_vector(pipeline.start_vector())
    low, high = np.maximum(start - _SPREAD, 0), np.minimum(start + _SPREAD, 1)
    random = np.random.default_rng(0)
    threads = pipeline.options.getint("DEFAULT", "threads", fallback=1)
    clock = time.process_time if threads == 1 else time.perf_counter

    def mean_cost(count: int) -> tuple[float, list[Floats]]:
        points = list(map(pipeline.denormalize_vector, random.uniform(low, high, (count, len(start)))))
        began = clock()
        for point in points:
            pipeline.run_results(point)
        return (clock() - began) / count, points

    stages = dict.fromkeys((module.name for module in pipeline.modules), 0.0)
    with threadpool_limits(1):
        mean_cost(1)  # compiles
        call, points = mean_cost(calls or max(round(_SECONDS / mean_cost(3)[0]), 3))
        for point in points:
            block = pipeline.build_starting_block(point)
            with pipeline.guarding():
                for module in pipeline.modules:
                    began = clock()
                    module.execute(block)
                    stages[module.name] += (clock() - began) / len(points)
        return Timings(call, stages, REFERENCE_IN_YARDSTICKS * yardstick())
