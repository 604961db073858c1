"""The manual: its commands run as printed, at a small size, and its links lead somewhere."""

import re
import shlex
import shutil

import pytest
from conftest import DEMO, FEW_PARAMETERS, ROOT, cosmosis, spt_des

from spt_des_likelihood.cli.main import main

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
#: Added to the end of each command.
SMALLER = {
    "cosmosis": "runtime.sampler=emcee emcee.moves=stretch emcee.samples=3",
    "mock": "--area-scale 0.02",
    "report": "--replicates 20 --allow-unconverged",
    "masses": "--samples 3 --allow-unconverged",
    "summary": "--allow-unconverged",
    "validate": "--mocks 20",
    "benchmark": "--calls 2",
    "benchmark-all": "init --area-scale 0.1",
}
#: These need data that are not ours, or minutes at any size, and have tests of their own.
ELSEWHERE = ("import", "train-emulator", "--mode full", "benchmark-samplers")
#: What a page takes for granted.
BEFORE = {
    "looking-at-results": [
        f"cosmosis ini/{name}.ini {shlex.join(FEW_PARAMETERS)} {more} -p DEFAULT.dataset=y3"
        for name, more in (("lcdm", ""), ("wcdm", "cosmological_parameters--w"))
    ]
}
#: A triangle plot of every main parameter is slow, and the README's commands draw it, blinded and not.
FEWER = {"blinding": FEW_PARAMETERS}


def commands_of(page):
    blocks = "".join(re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL))
    lines = re.findall(r"^(?:spt-des|cosmosis|cd) [^#\n]*", blocks, re.MULTILINE)
    return [line for line in lines if not any(word in line for word in ELSEWHERE)]


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if commands_of(page) and page.stem not in ("tutorial", "calibration")],
    ids=lambda page: page.stem,
)
def test_the_commands_of_a_page_run(page, workspace, small_mock, monkeypatch):
    is_fitted = any(line.startswith("spt-des fit") for line in commands_of(page))
    for line in BEFORE.get(page.stem, []) + commands_of(page):
        folder = workspace.cwd()
        if not (folder / "y3").exists():
            add_stand_ins(
                folder, small_mock, full_size=is_fitted, blind="keygen" in page.read_text().split("|")[0]
            )
        program, *words = shlex.split(line)
        if program == "cd":
            monkeypatch.chdir(words[0])
        elif program == "cosmosis":
            words += ["-p"] * ("-p" not in words) + SMALLER[program].split() + FEWER.get(page.stem, [])
            run = cosmosis(folder, *words)
            assert run.returncode == 0, line + run.stdout + run.stderr
        else:
            run = spt_des(*words, *SMALLER.get(words[0], "").split())
            assert run.exit_code == 0, line + run.output


def add_stand_ins(folder, mock, *, full_size, blind):
    """For the files that a reader brings. A fit takes far fewer steps on a sample of `full_size`."""
    mock.write(folder / "my_survey")
    shutil.copytree(DEMO if full_size else folder / "my_survey", folder / "y3")
    if blind:
        with (folder / "y3/dataset.yaml").open("a") as manifest:
            manifest.write("blind: true\n")
    shutil.copytree(folder / "mocks/spt_sz", folder / "spt_sz")
    for name in ("my_truth.ini", "values.ini"):
        shutil.copy(DEMO / "truth.ini", folder / name)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


def test_the_manual_lists_every_page_command_and_ini_file():
    readme, options = (ROOT / "README.md").read_text(), (ROOT / "docs/options.md").read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
    assert [name for name in main.commands if f"`{name}" not in options] == []
    assert [path.name for path in ROOT.glob("ini/*.ini") if f"`ini/{path.name}`" not in options] == []
