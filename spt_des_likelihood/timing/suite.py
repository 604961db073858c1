"""Everything that a user runs and that needs no outside data, on mocks of any size."""

import contextlib
from pathlib import Path
from typing import NamedTuple

from spt_des_likelihood.timing.calls import time_calls
from spt_des_likelihood.timing.commands import time_command, time_start_up


class Command(NamedTuple):
    line: str
    needs: tuple[str, ...] = ("mock",)  #: the tasks that write its inputs


class TimedAnalysis(NamedTuple):
    ini: str
    dataset: str = "data"
    needs: tuple[str, ...] = ("mock",)


_DRAW = "--seed {seed} --area-scale {scale}"

TASKS: dict[str, Command | TimedAnalysis] = {
    "--help": Command("spt-des --help", ()),
    "init": Command("spt-des init another", ()),
    "mock": Command(f"spt-des mock data {_DRAW}", ()),
    "mock --like": Command(
        f"spt-des mock spt_sz --like mocks/spt_sz --values mocks/spt_sz/truth.ini {_DRAW}", ()
    ),
    "mock --sources": Command(f"spt-des mock sources --source-radius 3 {_DRAW}", ()),
    **{
        f"{name}.ini": TimedAnalysis(f"ini/{name}.ini")
        for name in ("mock", "lcdm", "wcdm", "mass_calibration")
    },
    "spt_sz_2019.ini": TimedAnalysis("ini/spt_sz_2019.ini", "spt_sz", ("mock --like",)),
    "average_profiles.ini": TimedAnalysis("ini/average_profiles.ini"),
    "average_profiles.ini on sources": TimedAnalysis(
        "ini/average_profiles.ini", "sources", ("mock --sources",)
    ),
    "evaluate": Command("spt-des evaluate data data/truth.ini"),
    "fit": Command("spt-des fit ini/lcdm.ini --dataset data"),
    "fit --forecast": Command("spt-des fit ini/lcdm.ini --dataset data --forecast"),
    "posterior": Command("cosmosis ini/demo.ini -p DEFAULT.dataset=data emcee.seed={seed}"),
    "summary": Command("spt-des summary output/demo.txt", ("posterior",)),
    "masses": Command("spt-des masses output/demo.txt masses.ecsv", ("posterior",)),
    "report": Command("spt-des report output/demo.txt", ("posterior",)),
    "sample-variance": Command("spt-des sample-variance data data/truth.ini sz_medium"),
    "validate": Command("spt-des validate recipe.yaml --mocks 20", ()),
    "mock-sky": Command(f"spt-des mock-sky sky {_DRAW}", ()),
    "mock-halos": Command("spt-des mock-halos halos.h5 --seed {seed}", ()),
    "calibrate shear": Command(
        "spt-des calibrate shear sky/clusters sky/sources.yaml -o step1", ("mock-sky",)
    ),
    "calibrate miscentering": Command("spt-des calibrate miscentering step1 -o step2", ("calibrate shear",)),
    "calibrate contamination": Command(
        "spt-des calibrate contamination step2 sky/sources.yaml -o step3", ("calibrate miscentering",)
    ),
    "calibrate mass-bias": Command(
        "spt-des calibrate mass-bias step3 halos.h5 sky/systematics.yaml -o step4",
        ("calibrate contamination", "mock-halos"),
    ),
}


class Workspace:
    """A new folder, in which mocks have `scale` times the built-in area."""

    def __init__(self, folder: Path, scale: float, seed: int) -> None:
        time_command("spt-des", "init", str(folder))
        (folder / "recipe.yaml").write_text(
            f"mock: {{area_scale: {scale}}}\nanalysis: {{ini: ini/mock.ini}}\n"
        )
        self._folder, self._sizes = folder, {"scale": scale, "seed": seed}
        self._results: dict[str, str] = {}

    def measure(self, name: str) -> str:
        """A cell of the table. Each task runs once."""
        if name not in self._results:
            task = TASKS[name]
            for need in task.needs:
                self.measure(need)
            self._results[name] = self._run(task)
        return self._results[name]

    def _run(self, task: Command | TimedAnalysis) -> str:
        if isinstance(task, Command):
            return str(time_command(*task.line.format(**self._sizes).split(), folder=self._folder))
        ini, overrides = Path(task.ini), {"DEFAULT.dataset": task.dataset}
        with contextlib.chdir(self._folder):
            call = time_calls(ini, overrides).call
            return f"{1e3 * call:.3g} ms a call; starts in {time_start_up(ini, overrides)}"
