"""The units that files state, as people spell them. In a unit, h is the Hubble constant over 100."""

import re
import warnings
from collections.abc import Sequence
from typing import Any

from spt_des_likelihood.errors import InputError

MASS, LENGTH, SURFACE_DENSITY = "Msun / h", "Mpc / h", "h Msun / Mpc2"

_NO_UNIT = re.compile(r"none|null|nan|n/?a|-*|1|unitless|dimensionless|no[ _]?units?", re.IGNORECASE)
_SPELLINGS = {
    r"\b(sq\.?|square) ?deg(rees?)?\b": "deg2",
    r"\bdeg(rees?)?\b": "deg",
    r"\brad(ians?)?\b": "rad",
    r"\barcmin(ute)?s?\b": "arcmin",
    r"\barcsec(ond)?s?\b": "arcsec",
    r"\bm_?(sun|sol|solar)\b": "solMass",
    r"\blittleh": "h",
}


def stated_unit(given: Any) -> str:
    """The text of a file's unit, or '' for any way of saying that there is none."""
    text = (given.decode(errors="replace") if isinstance(given, bytes) else str(given)).strip()
    return "" if _NO_UNIT.fullmatch(text) else text


def conversion_factor(given: str, wanted: str) -> float:
    """From the `given` unit, if any, to the `wanted` one. An error's message lacks only its subject."""
    if not given:
        return 1.0
    from astropy.units import Unit, UnitsError  # slow to import

    text = given
    for pattern, spelling in _SPELLINGS.items():
        text = re.sub(pattern, spelling, text, flags=re.IGNORECASE)
    try:
        with warnings.catch_warnings(action="ignore"):
            return float(Unit(text).to(wanted))  # astropy takes h for hours, which cancel just as well
    except (ValueError, UnitsError):
        expected = f"convertible to {wanted}" if wanted else "without a unit"
        if "h" in wanted.split():
            expected += "; no value of h is assumed, so convert the values and state that unit"
        raise InputError(f"it is in {given}; it must be {expected}") from None


def astropy_units(header: Sequence[bytes]) -> dict[str, str]:
    """Each column's unit, from the lines of YAML that astropy saves with a table in HDF5 or Parquet."""
    if not len(header):
        return {}
    from astropy.table.meta import get_header_from_yaml  # slow to import

    described = get_header_from_yaml(line.decode() for line in header)["datatype"]
    return {each["name"]: stated_unit(each.get("unit")) for each in described}
