"""The package as a whole: its manual's code, and what a wheel holds."""

import re
import subprocess
import sys
import zipfile

from conftest import FEW_KERNELS, PROGRAMS, ROOT, finish


def test_the_python_page_runs(monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    exec(example, {})
    assert len([float(word) for word in capsys.readouterr().out.split()]) == 5


def files_in(folder):
    """Without hidden files and Python's own."""
    names = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {name for name in names if not any(part.startswith((".", "__pycache__")) for part in name.parts)}


def test_a_wheel_holds_all_that_init_and_cosmosis_need(tmp_path, monkeypatch):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True
    )
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    code = "import spt_des_likelihood.resources as r; print(r.ROOT)"
    assert str(tmp_path) in subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    subprocess.run([sys.executable, "-m", "spt_des_likelihood", "init", "run"], cwd=tmp_path, check=True)
    run = finish(
        [PROGRAMS / "cosmosis", "ini/demo.ini", "-p", "runtime.sampler=test", *FEW_KERNELS],
        cwd=tmp_path / "run",
    )
    assert run.returncode == 0, run.stdout + run.stderr
    package = tmp_path / "site/spt_des_likelihood"
    assert files_in(package) >= files_in(ROOT / "spt_des_likelihood")
    assert files_in(package / "bundled/data") == files_in(ROOT / "data")
    for name in ("ini", "mocks", "modules"):
        assert files_in(tmp_path / "run" / name) == files_in(ROOT / name)
