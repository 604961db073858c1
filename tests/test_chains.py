"""Every sampler's chain, on a likelihood whose posterior and evidence are known."""

from pathlib import Path

import numpy as np
import pytest
from conftest import cosmosis, finish, on_two_ranks, spt_des
from known_posterior import LN_EVIDENCE, SETTINGS, check_unblinded, options, run, set_up

from spt_des_likelihood.chains.chain import read_chain
from spt_des_likelihood.chains.header import read_header


@pytest.fixture(autouse=True)
def _known(workspace, small_mock):
    set_up(small_mock)


@pytest.mark.parametrize("sampler", SETTINGS)
def test_a_blinded_chain_unblinds_to_the_known_posterior(sampler):
    if sampler in ("zeus", "dynesty"):
        pytest.importorskip(sampler)
    run(*options(sampler))
    evidence = check_unblinded("output/demo.txt")["ln_evidence"]
    if sampler in ("metropolis", "zeus"):
        assert evidence == {"value": None, "error": None}
    else:
        assert evidence["value"] == pytest.approx(LN_EVIDENCE, abs=4 * evidence["error"])
        assert f"ln Z = {evidence['value']:.2f}" in spt_des("summary", "output/demo.txt").stdout
    if sampler == "dynesty":
        assert "is complete, and dynesty cannot resume" in cosmosis(".", *options(sampler)).stdout
    if sampler == "multinest":
        assert read_header(Path("true.txt")).columns[-4:] == ["prior", "like", "post", "weight"]
        assert np.loadtxt("true.txt")[:, -1].sum() == pytest.approx(1)


@pytest.mark.parametrize("first", ["emcee", "multinest"])
def test_importance_sampling_reweights_either_kind_of_chain(first):
    run(*options(first), f"{first}.effective_size=600", "DEFAULT.chain=output/first")
    run(*options("importance", "input=output/first.txt"), "-v", "normal.shift=0.01")
    check_unblinded("output/demo.txt", mean=[0.31, 0.8])
    before, after = (read_chain(Path(f"output/{name}.txt")).effective_sizes for name in ("first", "demo"))
    np.testing.assert_allclose(after / before, np.exp(-0.25), rtol=0.1)
    Path("output/first.txt").unlink()
    np.testing.assert_array_equal(read_chain(Path("output/demo.txt")).effective_sizes, after)


def test_the_chains_of_metropolis_ranks_are_read_together():
    assert finish(on_two_ranks(*options("metropolis"), "metropolis.samples=4000")).returncode == 0
    assert len(read_chain(Path("output/demo_2.txt")).samples) == 2 * 0.7 * 4000
    check_unblinded("output/demo.txt")
    Path("output/demo_2.txt").unlink()
    assert "demo_2.txt is missing" in spt_des("summary", "output/demo.txt").stderr


def test_a_seed_gives_one_chain_on_any_number_of_processes():
    serial = run(*options("emcee"))
    assert all(word in serial.stdout for word in ("Warming up", "R-hat", "Converged. ln Z ="))
    run(*options("emcee"), "DEFAULT.chain=output/smp", "--smp", "2")
    assert finish(on_two_ranks(*options("emcee"), "DEFAULT.chain=output/mpi")).returncode == 0
    for name in ("smp", "mpi"):
        np.testing.assert_allclose(np.loadtxt(f"output/{name}.txt"), np.loadtxt("output/demo.txt"), rtol=1e-6)


def test_a_finished_chain_stays_as_it_is_until_more_is_asked_for():
    chain = Path("output/demo.txt")
    run(*options("emcee"))
    rows, first = np.loadtxt(chain), read_chain(chain)
    assert "evaluations = 0" in run(*options("emcee")).stdout
    assert (np.loadtxt(chain).tolist(), read_chain(chain).evidence) == (rows.tolist(), first.evidence)

    run(*options("emcee"), "emcee.effective_size=900")
    np.testing.assert_array_equal(np.loadtxt(chain)[: len(rows)], rows)
    assert first.effective_sizes.min() < 900 <= read_chain(chain).effective_sizes.min()

    kept = chain.read_bytes()
    assert (
        "have changed: options"
        in cosmosis(".", *options("emcee"), "emcee.start_points=output/demo.txt").stdout
    )
    Path("output/demo.guided.npz").write_bytes(Path("output/demo.guided.npz").read_bytes()[:1000])
    assert "is damaged" in cosmosis(".", *options("emcee")).stdout
    assert "have changed: options" in cosmosis(".", *options("emcee"), "emcee.samples=9999").stdout
    Path("output/demo.guided.npz").unlink()
    assert "without output/demo.guided.npz" in cosmosis(".", *options("emcee")).stdout
    assert chain.read_bytes() == kept


@pytest.mark.parametrize(
    ("settings", "cause"),
    [("samples=30 walkers=8", "R-hat is"), ("moves=guided samples=60 effective_size=5000", "limit of steps")],
)
def test_an_unconverged_chain_is_quoted_only_on_request(settings, cause):
    assert ("NOT CONVERGED" in run(*options("emcee", settings)).stderr) == ("guided" in settings)
    for command in (["summary"], ["report", "--key", "key"], ["masses", "masses.csv", "--key", "key"]):
        refused = spt_des(command[0], "output/demo.txt", *command[1:])
        assert (refused.exit_code, refused.stdout) == (1, "")
        assert cause in refused.stderr
    assert "NOT CONVERGED" in spt_des("summary", "output/demo.txt", "--allow-unconverged").stdout
    assert spt_des("unblind", "output/demo.txt", "--key", "key").exit_code == 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("efective_size=500", "did you mean 'effective_size'"),
        ("effective_size=10", "'effective_size' is '10'"),
        ("moves=quick", "'guided' or 'stretch'"),
        ("start_points=widths.txt", "needs a column for each parameter"),
    ],
)
def test_a_bad_option_is_named(settings, message):
    result = cosmosis(".", *options("emcee", settings))
    assert (result.returncode, "Traceback" in result.stderr) == (1, False)
    assert message in result.stdout


def test_a_sampler_that_gives_no_posterior_samples_is_refused():
    run(*options("maxlike", ""))
    assert "not a chain of posterior samples" in spt_des("summary", "output/demo.txt").stderr
