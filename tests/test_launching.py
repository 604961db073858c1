"""Every way to start a run is right, or refused before it has touched a file."""

import gc
import resource
import subprocess
import sys
from pathlib import Path

import cosmosis.main as cosmosis_main
import numpy as np
import pytest
from conftest import PROGRAMS, cosmosis, finish, make_key, on_two_ranks, spt_des
from cosmosis import run_cosmosis
from cosmosis.runtime import Inifile, LikelihoodPipeline, process_pool
from cosmosis.runtime.config import CosmosisConfigurationError
from cosmosis.samplers import Sampler
from known_posterior import MEAN, NAMES, RUN, check_unblinded, options, run, set_up

from spt_des_likelihood import InputError
from spt_des_likelihood.chains.header import read_header
from spt_des_likelihood.stages.posterior import build_pipeline, keyed

CHAIN = Path("output/demo.txt")
SETTINGS = keyed(dict(each.split("=") for each in RUN if "=" in each))


@pytest.fixture(autouse=True)
def _known(workspace, small_mock):
    set_up(small_mock)


def ini(**changes):
    return Inifile(
        "ini/small.ini", override=SETTINGS | keyed({k.replace("__", "."): v for k, v in changes.items()})
    )


def files():
    return {path: path.read_bytes() for path in Path("output").rglob("*") if path.is_file()}


def test_every_sampler_of_several_is_recorded_and_resumed():
    both = [*options("emcee"), "runtime.sampler=emcee maxlike test"]
    run(*both)
    check_unblinded("output/demo.emcee.txt")
    rows = np.loadtxt("output/demo.emcee.txt")
    assert "Resuming after" in run(*both).stdout
    np.testing.assert_array_equal(np.loadtxt("output/demo.emcee.txt"), rows)
    assert read_header(Path("output/demo.maxlike.txt")).is_blinded

    before = files()
    assert "have changed" in cosmosis(".", *both, "normal.centre=0.31").stdout
    assert files() == before


@pytest.mark.parametrize("max_posterior", ["T", "F"])
def test_a_blinded_maxlike_unblinds_to_the_true_peak(max_posterior):
    Path("prior.ini").write_text("[cosmological_parameters]\nsigma_8 = gaussian 0.9 0.1\n")
    run(*options("maxlike", f"max_posterior={max_posterior}"), "pipeline.priors=prior.ini")
    assert spt_des("unblind", CHAIN, "true.txt", "--key", "key").exit_code == 0
    *peak, _, prior, like, post = np.loadtxt("true.txt")
    pull = 0.1 * 0.03**2 / (0.03**2 + 0.1**2) * (max_posterior == "T")
    assert peak == pytest.approx(MEAN + np.array([0, pull]), abs=1e-4)
    assert like == pytest.approx(-np.log(2 * np.pi * 0.02 * 0.03) - 0.5 * (pull / 0.03) ** 2, abs=2e-3)
    assert post == pytest.approx(prior + like)


def test_a_pipeline_that_was_built_beforehand_is_recorded_and_checked():
    pipeline = LikelihoodPipeline(ini(), only=NAMES)
    run_cosmosis(ini(emcee__seed=1), pipeline=pipeline)
    check_unblinded(CHAIN)

    before = files()
    with pytest.raises(CosmosisConfigurationError, match=r"\[normal\] differs"):
        run_cosmosis(ini(normal__centre=0.31, runtime__resume="F"), pipeline=pipeline)
    narrower = LikelihoodPipeline(
        ini(), only=NAMES, override={("cosmological_parameters", "omega_m"): "0.2 0.3 0.4"}
    )
    with pytest.raises(CosmosisConfigurationError, match="omega_m differs"):
        run_cosmosis(ini(runtime__resume="F"), pipeline=narrower)
    with pytest.raises(InputError, match="must be sampled by cosmosis"):
        Sampler.registry["emcee"](ini(), pipeline)

    for sampler in ("emcee", "metropolis"):
        table = run_cosmosis(
            ini(runtime__sampler=sampler, metropolis__samples=200), only=NAMES, output="astropy"
        )[1]
        assert len(table) >= 200
    assert files() == before


def test_cosmosis_is_left_as_it_was():
    gc.collect()
    classes, methods, pool = dict(Sampler.registry), dict(vars(process_pool.Pool)), process_pool.Pool(2)
    run_cosmosis(ini(emcee__samples=2), only=NAMES, pool=pool)
    assert (Sampler.registry, vars(process_pool.Pool), type(pool)) == (classes, methods, process_pool.Pool)
    assert Sampler.registry["metropolis"].supports_smp

    ours = build_pipeline(Path("ini/small.ini"))
    plain = LikelihoodPipeline.from_likelihood_function(lambda x: -(x[0] ** 2), [(-1.0, 0.0, 1.0)])
    settings = {"runtime": {"sampler": "emcee"}, "emcee": {"walkers": 4, "nsteps": 500}}
    assert len(run_cosmosis(Inifile(settings), pipeline=plain, output="astropy")[1]) == 4 * 1000
    assert hasattr(cosmosis_main.setup_output, "__wrapped__")
    ours.cleanup()
    code = "import cosmosis, cosmosis.main as m; before = m.setup_output; "
    code += "cosmosis.run_cosmosis('ini/small.ini', override={('runtime', 'sampler'): 'test'}); "
    subprocess.run([sys.executable, "-c", code + "assert m.setup_output is before"], check=True)


@pytest.mark.parametrize(
    ("sampler", "shorter"), [("polychord", "tolerance=1"), ("metropolis", "samples=1000")]
)
def test_starting_again_leaves_nothing_of_the_old_run(sampler, shorter):
    settings = [
        *options(sampler),
        f"{sampler}.{shorter}",
        "DEFAULT.dataset=mocks/demo",
        "DEFAULT.blinding_key=",
    ]
    run(*settings)
    assert "remove that file" in cosmosis(".", *settings, "normal.centre=0.4").stdout
    CHAIN.unlink()
    run(*settings, "normal.centre=0.4")
    table = np.loadtxt(CHAIN)
    assert np.average(table[:, 0], weights=table[:, -1] if sampler == "polychord" else None) > 0.38


def test_polychord_does_not_resume_from_the_files_of_another_chain():
    settings = [*options("polychord"), "polychord.tolerance=1", "polychord.polychord_outfile_root=shared"]
    run(*settings)
    run(*settings, "normal.centre=0.4", "DEFAULT.chain=output/other")
    assert "is another run's" in cosmosis(".", *settings).stdout


@pytest.mark.parametrize("sampler", ["grid", "apriori", "star"])
def test_a_sampler_that_would_depend_on_the_key_is_refused(sampler):
    with pytest.raises(CosmosisConfigurationError, match=f"the {sampler} sampler cannot be blinded"):
        run_cosmosis(ini(runtime__sampler=f"emcee {sampler}"))
    assert not Path("output").exists()


def test_the_fisher_sampler_is_refused():
    with pytest.raises(CosmosisConfigurationError, match="spt-des fit"):
        run_cosmosis("ini/small.ini", override={("runtime", "sampler"): "fisher"})


@pytest.mark.parametrize(("sampler", "option"), [("importance", "input"), ("list", "filename")])
def test_points_are_taken_only_from_a_chain_that_is_blinded_alike(sampler, option):
    make_key(Path("another"), 2)
    plain = {"DEFAULT__dataset": "mocks/demo", "DEFAULT__blinding_key": ""}
    for name, changes in {"plain": plain, "blinded": {}}.items():
        run_cosmosis(ini(emcee__samples=1, DEFAULT__chain=name, **changes), only=NAMES)
    narrower = {("cosmological_parameters", "omega_m"): "0.2 0.3 0.4"}
    for source, changes, values, message in (
        ("plain", {}, None, "not blinded as this run is"),
        ("blinded", plain, None, "is blinded, and this run is not"),
        ("blinded", {"DEFAULT__blinding_key": "another"}, None, "another key"),
        ("blinded", {}, narrower, "not blinded as this run is"),
    ):
        settings = ini(runtime__sampler=sampler, **{f"{sampler}__{option}": f"{source}.txt"}, **changes)
        with pytest.raises(CosmosisConfigurationError, match=message):
            run_cosmosis(settings, only=NAMES, variables=values)
    assert not CHAIN.exists()


def test_a_run_neither_replaces_its_input_nor_reweights_other_parameters():
    run_cosmosis(ini(emcee__samples=1), only=NAMES)
    before = CHAIN.read_bytes()
    with pytest.raises(CosmosisConfigurationError, match="which this run would replace"):
        run_cosmosis(ini(runtime__resume="F", emcee__start_points=CHAIN), only=NAMES)
    again = ini(runtime__sampler="importance", importance__input=CHAIN, DEFAULT__chain="again")
    with pytest.raises(CosmosisConfigurationError, match="'sz_relation--mass_slope' is varied in only one"):
        run_cosmosis(again, only=[*NAMES, "sz_relation--mass_slope"])
    assert CHAIN.read_bytes() == before


def test_ranks_of_a_script_can_each_have_a_run_of_their_own():
    settings = SETTINGS | {("emcee", "samples"): "1"}
    Path("farm.py").write_text(
        "from mpi4py import MPI; import cosmosis\n"
        f"settings = {settings} | {{('DEFAULT', 'chain'): f'rank{{MPI.COMM_WORLD.rank}}'}}\n"
        "cosmosis.run_cosmosis('ini/small.ini', override=settings)"
    )
    assert finish([*on_two_ranks()[:-2], sys.executable, "farm.py"]).returncode == 0
    assert sorted(map(str, Path().glob("*.inputs.json"))) == ["rank0.inputs.json", "rank1.inputs.json"]


@pytest.mark.parametrize("sampler", ["emcee", "multinest"])
def test_a_full_disk_is_named_and_the_run_resumes(sampler):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    full = finish([PROGRAMS / "cosmosis", *options(sampler), "multinest.live_points=20"], preexec_fn=limit)
    assert (full.returncode, "Traceback" in full.stderr) == (1, False)
    assert "File too large" in full.stdout + full.stderr
    run(*options(sampler), "multinest.live_points=20")
    check_unblinded(CHAIN)


def test_a_campaign_loads_and_runs_our_inis():
    runs = "".join(f"- {{name: {path.stem}, base: {path}}}\n" for path in Path("ini").glob("*.ini"))
    Path("campaign.yaml").write_text(f"output_dir: output\nruns:\n{runs}")
    result = finish([PROGRAMS / "cosmosis-campaign", "campaign.yaml", "--test", "lcdm"])
    assert result.returncode == 0, result.stderr[-2000:]
    assert "Likelihood = " in result.stdout


def test_fast_slow_allows_parameters_that_the_data_do_not_use():
    changes = {
        "pipeline.fast_slow": "T",
        "pipeline.first_fast_module": "abundance",
        "mass_calibration.follow_up": "richness",
    }
    changes["pipeline.modules"] = "cosmology mass_function abundance mass_calibration"
    pipeline = build_pipeline(Path("ini/lcdm.ini"), changes)
    pipeline.setup_fast_subspaces()
    assert "hst_lensing--bias" in map(str, pipeline.fast_params)


PRIOR = "[cosmological_parameters]\nomega_m = gaussian 0.3 0.05\n"


@pytest.mark.parametrize(
    "saved",
    [
        PRIOR.encode("utf-8-sig"),
        PRIOR.replace("\n", "\r\n").replace("gaussian ", "Gaussian\t").encode(),
        b"  " + PRIOR.replace("\no", "\n\n   O").encode(),
        b"%include inner.ini\n",
    ],
)
def test_a_priors_file_as_people_save_it_gives_the_same_prior(saved):
    Path("priors.ini").write_bytes(saved)
    Path("inner.ini").write_bytes(PRIOR.encode("utf-8-sig"))
    prior = build_pipeline(Path("ini/small.ini"), {"pipeline.priors": "priors.ini"}).varied_params[0].prior
    assert (prior.mu, prior.sigma) == (0.3, 0.05)


@pytest.mark.parametrize(
    ("text", "files", "message"),
    [
        (PRIOR.replace(".", ","), "priors.ini", "with decimal points"),
        (PRIOR.replace("0.05", "0"), "priors.ini", "a width above 0"),
        (PRIOR.replace("0.3 0.05", "70 0.5"), "priors.ini", "lies outside its range"),
        (PRIOR.replace("gaussian 0.3 0.05", "uniform 2 3"), "priors.ini", "lies outside its range"),
        (PRIOR.replace("gaussian", "uniform"), "priors.ini", "write a prior like"),
        (PRIOR + PRIOR, "priors.ini", "a second prior on 'cosmological_parameters--omega_m'"),
        (PRIOR, "priors.ini ini/priors/planck_omega_m.ini", "a second prior"),
        (PRIOR + "%include ini/priors/planck_omega_m.ini", "priors.ini", "a second prior"),
        (PRIOR.replace("omega_m", "w"), "priors.ini", "which ini/values/quick.ini fixes"),
    ],
)
def test_a_bad_priors_file_is_named(text, files, message):
    Path("priors.ini").write_text(text)
    with pytest.raises(InputError, match=message):
        build_pipeline(Path("ini/small.ini"), {"pipeline.priors": files})


def test_the_command_line_reads_values_and_priors_in_the_same_way():
    values = Path("ini/values/quick.ini")
    values.write_bytes(values.read_text().encode("utf-8-sig"))
    Path("priors.ini").write_bytes(PRIOR.encode("utf-8-sig"))
    settings = [*options("emcee", "samples=1"), "pipeline.priors=priors.ini"]
    run(*settings)
    assert read_header(CHAIN).varied_parameters()[0].prior.sigma == 0.05
    Path("priors.ini").write_text(PRIOR.replace(".", ","))
    refused = cosmosis(".", *settings)
    assert (refused.returncode, refused.stderr, "decimal points" in refused.stdout) == (1, "", True)


@pytest.mark.parametrize(
    "slip", [("omega_m", "omegam"), ("cosmological", "Cosmological"), ("parameters", "params")]
)
def test_a_misspelt_prior_is_refused_beside_other_peoples_modules(slip):
    Path("priors.ini").write_text(PRIOR.replace(*slip))
    with pytest.raises(CosmosisConfigurationError, match="which the values lack"):
        LikelihoodPipeline(ini(pipeline__priors="priors.ini"))


def test_a_prior_stays_in_its_file_when_the_command_line_fixes_its_parameter():
    assert build_pipeline(Path("ini/lcdm.ini"), values={"hst_lensing.bias": 0}).nvaried == 26
