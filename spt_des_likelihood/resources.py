"""Where the shipped tables, ini files, CosmoSIS modules and demo mock are."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
#: The folder that holds data/, ini/, mocks/ and modules/: inside a wheel, or else the checkout.
ROOT = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parent
DATA = ROOT / "data"
