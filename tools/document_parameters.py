"""Write the parameters' declarations into docs/parameters.md and each module.yaml. Run it after a change."""

from collections.abc import Iterator
from pathlib import Path

import yaml

from spt_des_likelihood.cosmology.parameters import COSMOLOGY_SECTION
from spt_des_likelihood.observables.correlation import CORRELATION
from spt_des_likelihood.observables.pointed_lensing import PROGRAMME
from spt_des_likelihood.observables.registry import declared_sections, halo_sections
from spt_des_likelihood.observables.richness import Richness
from spt_des_likelihood.observables.sz import Sz
from spt_des_likelihood.observables.wide_lensing import FREE_LENSING_MASS
from spt_des_likelihood.parameters import Parameter

ROOT = Path(__file__).parents[1]
SECTIONS = {section.name: section for section in declared_sections()}
POPULATION = [each for each in SECTIONS.values() if each not in (COSMOLOGY_SECTION, *halo_sections())]
READ_BY = {
    "cosmology": [COSMOLOGY_SECTION],
    "mass_function": halo_sections(),
    "abundance": [*Sz.sections, *Richness.sections, SECTIONS[CORRELATION]],
    "lensing": [PROGRAMME],
    "mass_calibration": [each for each in POPULATION if each is not FREE_LENSING_MASS],
    "average_profiles": POPULATION,
}
TABLE_HEADING = "| Section | Name | Meaning | Default | Largest offset |\n|---|---|---|---|---|\n"


def meaning(parameter: Parameter) -> str:
    return parameter.meaning + f", in {parameter.unit}" * bool(parameter.unit)


def table_rows() -> Iterator[str]:
    for section in SECTIONS.values():
        for place, (name, each) in enumerate(section.parameters.items()):
            default = "" if each.default is None else f"{each.default:g}"
            cells = f"`[{section.name}]`" * (place == 0), f"`{name}`", meaning(each), default
            yield f"| {' | '.join(cells)} | {each.blinding or ''} |\n".replace("|  |", "| |")


def texts() -> Iterator[tuple[Path, str]]:
    """Each file, with what it should hold."""
    page = ROOT / "docs/parameters.md"
    yield page, page.read_text().partition(TABLE_HEADING)[0] + TABLE_HEADING + "".join(table_rows())
    for stage, sections in READ_BY.items():
        described = yaml.safe_load((path := ROOT / "modules" / stage / "module.yaml").read_text())
        described["inputs"] = {
            name: each for name, each in described["inputs"].items() if name not in SECTIONS
        }
        for section in sections:
            described["inputs"][section.name] = {
                name: {"meaning": f"{meaning(each)}.", "type": "real", "default": each.default}
                for name, each in section.parameters.items()
            }
        yield path, yaml.safe_dump(described, sort_keys=False, width=1000).replace(": null\n", ":\n")


if __name__ == "__main__":
    for path, text in texts():
        path.write_text(text)
