"""The stages inside the real CosmoSIS."""

import json
import re

import numpy as np
import pytest
import yaml
from conftest import DEMO, ROOT, changed, cosmosis, spt_des
from cosmosis.runtime import Inifile, LikelihoodPipeline
from cosmosis.runtime.config import CosmosisConfigurationError
from scipy.integrate import simpson

from spt_des_likelihood import ClusterLikelihood, read_values
from spt_des_likelihood.chains.chain import read_chain

INIS = ["quick", "mock", "lcdm", "wcdm", "mass_calibration"]


def pipeline(name="lcdm", options=None, values=None):
    def keyed(entries):
        return {tuple(key.split(".")): value for key, value in (entries or {}).items()}

    return LikelihoodPipeline(Inifile(f"ini/{name}.ini", override=keyed(options)), override=keyed(values))


def at_start(built):
    return built.run_results(built.start_vector())


@pytest.mark.parametrize("name", INIS)
def test_each_ini_gives_what_the_python_interface_gives(workspace, demo, name):
    built, expected = pipeline(name), demo(read_values(f"ini/values/{name}.ini"))
    result = at_start(built)
    if name == "mass_calibration":
        assert result.like == pytest.approx(expected.mass_calibration, abs=1e-3)
    else:
        assert result.block["likelihoods", "abundance_like"] == expected.abundance
        assert result.block["likelihoods", "mass_calibration_like"] == expected.mass_calibration
        assert result.block["abundance", "expected_count"] == expected.expected_count
    assert result.block["cosmological_parameters", "s_8"] == expected.s_8
    assert np.isfinite(result.extra).all()
    assert len({column.lower() for column in built.output_names()}) == len(built.output_names())


def test_the_spt_sz_ini_gives_what_the_python_interface_gives(workspace):
    values = {"megacam_lensing.structure_noise": "-4 2 4"}
    expected = changed(read_values("ini/values/spt_sz_2019.ini"), megacam_lensing={"structure_noise": 2})
    assert at_start(pipeline("spt_sz_2019", values=values)).like == ClusterLikelihood(
        "mocks/spt_sz"
    ).ln_likelihood(expected)


def test_options_reach_their_stages(workspace, folder, truth):
    options = {
        "power": "camb",
        "integrator": "monte-carlo",
        "seed": 3,
        "follow_up": "des",
        "richness_noise": "gaussian",
        "accuracy": 1.5,
    }
    where = {"power": "cosmology", "richness_noise": "DEFAULT", "accuracy": "DEFAULT"}
    settings = {
        f"{where.get(name, 'mass_calibration')}.{name}": str(value) for name, value in options.items()
    }
    expected = ClusterLikelihood(folder, **options).ln_likelihood(truth)
    assert at_start(pipeline("demo", settings | {"DEFAULT.dataset": str(folder)})).like == expected
    flags = [word for name, value in options.items() for word in (f"--{name.replace('_', '-')}", value)]
    printed = json.loads(spt_des("evaluate", folder, DEMO / "truth.ini", *flags, "--json").stdout)
    assert printed["abundance"] + printed["mass_calibration"] == expected


def test_follow_up_takes_several_names(demo, truth):
    run = spt_des("evaluate", "--follow-up", "richness", "des", "hst", DEMO, DEMO / "truth.ini", "--json")
    assert json.loads(run.stdout)["mass_calibration"] == demo(truth).mass_calibration


def test_saved_grids_integrate_to_the_expected_counts(workspace):
    block = at_start(pipeline("demo", {"abundance.save_grids": "T"})).block
    for field, expected in enumerate(block["abundance", "field_counts"]):
        xi, z, grid = (block["abundance_grids", name] for name in (f"xi_{field}", "z", f"d2n_dxi_dz_{field}"))
        assert simpson(simpson(grid, x=z) * xi, x=np.log(xi)) == pytest.approx(expected, rel=3e-3)
    assert block["abundance_grids", "field_6"] == "500d"


def test_fast_slow_caching_changes_no_bit(workspace):
    plain, cached = (
        pipeline(),
        pipeline(options={"pipeline.fast_slow": "T", "pipeline.first_fast_module": "abundance"}),
    )
    cached.setup_fast_subspaces()
    start = plain.start_vector()
    for index in (0, 5, 1, 17, 5, 0):
        point = start + 0.01 * (np.arange(len(start)) == index)
        assert cached.run_results(point).like == plain.run_results(point).like


def test_an_impossible_point_is_rejected_quietly_and_counted(workspace, capsys):
    built = pipeline()
    point = built.start_vector()
    point[-3:] = -0.5
    capsys.readouterr()
    assert [built.run_results(point).like for _ in range(2)] == [-np.inf] * 2
    assert np.isfinite(at_start(built).like)
    built.cleanup()
    assert capsys.readouterr() == (
        "Rejected 2 points: [scatter_correlation] is not a positive-definite matrix\n",
        "",
    )


@pytest.mark.parametrize(
    ("options", "values", "message"),
    [
        (
            {"mass_calibration.integrater": "quadrature"},
            {},
            r"\[mass_calibration\]: unknown option 'integrater'; did you mean 'integrator'",
        ),
        ({"abundance.power": "camb"}, {}, r"\[abundance\]: unknown option 'power'"),
        ({"pipeline.dataset": "other"}, {}, r"\[pipeline\]: no stage reads 'dataset' there"),
        ({"mass_calibraton.follow_up": "des"}, {}, "no stage reads 'follow_up'"),
        ({"pipeline.prior": "x.ini"}, {}, "did you mean 'priors'"),
        ({"cosmology.power": "camb"}, {"cosmological_parameters.ombh2": "2.24"}, "starts at an impossible"),
        ({"cosmology.power": "camb"}, {"cosmological_parameters.h0": "70"}, "use the name hubble"),
        ({"DEFAULT.acuracy": "2"}, {}, "did you mean 'accuracy'"),
        ({"cosmology.power": "class"}, {}, "'emulator' or 'camb'"),
        ({"abundance.richness_noise": "gaussian"}, {}, r"set it once, in \[DEFAULT\]"),
        ({"DEFAULT.dataset": "nowhere"}, {}, "nowhere is not a dataset"),
        (
            {"pipeline.modules": "cosmology mass_function mass_calibration"},
            {},
            "put the lensing stage before",
        ),
        ({"pipeline.extra_output": "abundance/expected_cuont"}, {}, "expected_cuont"),
        ({}, {"sz_relation.scater": "0.2"}, "values/lcdm.ini: unknown parameter 'scater'"),
        ({}, {"scatter_correlations.sz_richness": "0.2"}, "did you mean 'scatter_correlation'"),
        ({}, {"cosmological_parameters.h0": "0.5 0.7 0.9"}, "h0 from 0.55 to 0.9.*power = camb"),
        ({}, {"cosmological_parameters.omega_k": "-0.1 0 0.1"}, "omega_k = 0.*power = camb"),
        ({}, {"cosmological_parameters.log1e10as": "3"}, "exactly one"),
        ({}, {"sz_relation.scatter": "0"}, "scatter is not positive"),
    ],
)
def test_a_mistake_stops_the_set_up(workspace, options, values, message):
    with pytest.raises(CosmosisConfigurationError, match=message):
        pipeline(options=options, values=values)


def test_a_misspelt_prior_stops_the_set_up(workspace):
    (workspace / "ini/priors/hubble.ini").write_text("[cosmological_parameters]\nh_0 = gaussian 0.7 0.05\n")
    run = cosmosis(workspace, "ini/lcdm.ini")
    assert run.returncode == 1
    assert "hubble.ini: a prior on 'cosmological_parameters--h_0'" in run.stdout
    assert "Traceback" not in run.stderr


def test_parameters_of_other_probes_are_let_through(workspace):
    (workspace / "other_probe.py").write_text(
        "def execute(block):\n"
        "    block['likelihoods', 'other_like'] = -block['galaxy_bias', 'b']\n"
        "    return 0\n"
    )
    options = {"pipeline.modules": "cosmology mass_function abundance other", "other.file": "other_probe.py"}
    result = at_start(
        pipeline(options=options, values={"galaxy_bias.b": "2.0", "cosmological_parameters.yhe": "0.24"})
    )
    assert result.like == result.block["likelihoods", "abundance_like"] - 2
    with pytest.raises(CosmosisConfigurationError, match="'w0'"):
        pipeline(options=options, values={"cosmological_parameters.w0": "-0.9"})


def test_a_parameter_that_an_earlier_module_writes_is_used(workspace, demo):
    (workspace / "dark_energy.py").write_text(
        "def execute(block):\n    block['cosmological_parameters', 'w'] = -1.3\n    return 0\n"
    )
    options = {"pipeline.modules": "dark cosmology mass_function abundance", "dark.file": "dark_energy.py"}
    values = changed(read_values("ini/values/mock.ini"), cosmological_parameters={"w": -1.3})
    assert at_start(pipeline("mock", options)).like == demo(values).abundance


def test_a_bug_stops_the_run_instead_of_passing_for_a_rejection(workspace):
    (workspace / "spoiler.py").write_text(
        "def execute(block):\n    block['cluster_distances', 'd_m_h'] *= float('nan')\n    return 0\n"
    )
    settings = [
        "pipeline.modules=cosmology mass_function spoiler abundance",
        "spoiler.file=spoiler.py",
        "runtime.sampler=emcee",
    ]
    run = cosmosis(workspace, "ini/small.ini", "-p", *settings)
    assert run.returncode == 1
    assert "the abundance likelihood is nan" in run.stderr


@pytest.fixture(scope="module")
def moments_on_a_grid(small_mock, truth):
    likelihood = ClusterLikelihood(small_mock.dataset)
    grid = np.stack(
        np.meshgrid(np.linspace(0.155, 0.445, 30), np.linspace(0.605, 0.995, 40)), axis=-1
    ).reshape(-1, 2)
    ln_like = np.array(
        [
            likelihood.ln_likelihood(changed(truth, cosmological_parameters={"omega_m": m, "sigma_8": s}))
            for m, s in grid
        ]
    )
    weights = np.exp(ln_like - ln_like.max())
    mean = np.average(grid, weights=weights, axis=0)
    return mean, np.sqrt(np.average((grid - mean) ** 2, weights=weights, axis=0))


@pytest.mark.parametrize(
    "settings",
    [
        ["emcee.seed=1"],
        ["runtime.sampler=multinest", "multinest.random_seed=1"],
        ["emcee.samples=600", "emcee.walkers=12"],
        [
            "runtime.sampler=nautilus",
            "nautilus.n_live=150",
            "nautilus.n_eff=300",
            "nautilus.n_networks=1",
            "nautilus.seed=1",
        ],
    ],
    ids=lambda settings: settings[0],
)
def test_each_sampler_finds_the_posterior_on_a_grid(workspace, folder, truth, moments_on_a_grid, settings):
    fixed = {
        "sz_relation": ["ln_amplitude", "mass_slope"],
        "richness_relation": ["ln_amplitude", "mass_slope"],
    }
    variables = [
        f"{section}.{name}={truth[section][name]}" for section, names in fixed.items() for name in names
    ]
    run = cosmosis(workspace, "ini/small.ini", "-p", f"DEFAULT.dataset={folder}", *settings, "-v", *variables)
    assert run.returncode == 0, run.stderr
    mean, error = read_chain(workspace / "output/demo.txt").mean_and_error()
    expected, width = moments_on_a_grid
    assert np.all(np.abs(mean[:2] - expected) < 0.4 * width)
    np.testing.assert_allclose(error[:2], width, rtol=0.3)
    assert (
        "0.8300"
        in spt_des(
            "summary", "output/demo.txt", "--truth", folder / "truth.ini", "--allow-unconverged"
        ).stdout
    )


def test_maxlike_and_test_samplers_run(workspace, demo, truth):
    run = cosmosis(workspace, "ini/small.ini", "-p", "runtime.sampler=maxlike")
    assert run.returncode == 0, run.stderr
    peak = np.genfromtxt(workspace / "output/demo.txt", names=True)["like"]
    assert 0.5 < peak - demo.ln_likelihood(truth) < 12
    assert cosmosis(workspace, "ini/small.ini", "-p", "runtime.sampler=test").returncode == 0
    assert (workspace / "output/demo/abundance/values.txt").exists()


def test_each_module_yaml_lists_what_its_stage_writes(workspace):
    built = pipeline(options={"abundance.save_grids": "F"})
    block = built.build_starting_block(built.start_vector())
    for module in built.modules:
        before = set(block.keys())
        module.execute(block)
        described = yaml.safe_load((ROOT / "modules" / module.name / "module.yaml").read_text())
        listed = {(section, name) for section, names in described["outputs"].items() for name in names}
        assert set(block.keys()) - before <= listed
        assert set(described["params"]) == {
            "dataset",
            "blinding_key",
            "<variant>",
            "threads",
            "accuracy",
            *type(module.data).options,
        }


def test_benchmark_all_prints_a_row_for_each_task():
    rows = spt_des("benchmark-all", "evaluate", "--area-scale", 0.1).stdout.splitlines()
    assert rows[0] == "| Task | Area x 0.1 |"
    assert re.fullmatch(r"\| `evaluate` \| [\d.]+ s, \d+ MB \|", rows[2])


def test_benchmark_reports_each_stage(workspace):
    run = spt_des("benchmark", "--calls", 3)
    assert all(
        word in run.stdout for word in ("cosmology", "lensing", "mass_calibration", "speed-up", "peak memory")
    )
