"""What a YAML file may say about a table, in place of its plain file name."""

import operator
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Annotated, Any, Literal, NamedTuple, Self, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from spt_des_likelihood.dataset.documents import AnyCase, Schema

#: A column that every table has, for a catalogue without names.
ROW_NUMBER = "row_number"
COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "<=": operator.le,
    ">=": operator.ge,
    "<": operator.lt,
    ">": operator.gt,
}
_CUT = re.compile(
    r"(?P<column>[^<>=!]+?)\s*"
    r"(?:(?P<sign><=|>=|==|!=|<|>|=)(?P<value>[^<>=!]+)"
    r"|\s(?P<among>in|not in)\s*[\[(](?P<values>.+)[\])]"
    r"|\s(?P<state>is given|is missing))"
)


def column_key(heading: str) -> str:
    """The form in which headings are compared: lower case, with _ for spaces and hyphens."""
    return re.sub(r"[\s-]+", "_", heading.strip().lower())


def number_in(text: str) -> float | None:
    try:
        return None if "_" in text else float(text)  # Python would read 1_0 as 10
    except ValueError:
        return None


class Cut(NamedTuple):
    """A condition that a row must meet."""

    column: str
    relation: str  #: one of `COMPARISONS`, or 'in', 'not in', 'is given' or 'is missing'
    values: list[str]

    @classmethod
    def parse(cls, text: str) -> "Cut":
        found = _CUT.fullmatch(text.strip())
        if not found or (found["sign"] in COMPARISONS and number_in(found["value"]) is None):
            raise ValueError(
                "write one condition, like 'xi >= 5', 'field != a', 'field in (a, b)' or 'redshift is given'"
            )
        relation = found["sign"] or found["among"] or found["state"]
        values = found["values"].split(",") if found["values"] else filter(None, [found["value"]])
        return cls(
            found["column"],
            {"=": "in", "==": "in", "!=": "not in"}.get(relation, relation),
            [each.strip().strip("'\"") for each in values],
        )


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _by_column(entries: Mapping[str, Any]) -> dict[str, Any]:
    return {column_key(name): value for name, value in entries.items()}


def _checked_cut(text: str) -> str:
    Cut.parse(text)
    return text


Item = TypeVar("Item")
OneOrMore = Annotated[list[Item], BeforeValidator(_as_list), Field(min_length=1)]
ZeroOrMore = Annotated[list[Item], BeforeValidator(_as_list), Field(default_factory=list)]
ByColumn = Annotated[dict[str, Item], AfterValidator(_by_column), Field(default_factory=dict)]
Cell = int | float | str
_FOR_EVERY_COLUMN = BeforeValidator(lambda value: value if isinstance(value, dict) else {"*": value})


class TableLayout(Schema):
    """Where in a file a table is, and how it becomes one of ours."""

    extension: int | str | None = None
    headings: OneOrMore[str] | None = None  #: of a text table that has no header line
    columns: ByColumn[OneOrMore[str]]  #: the file's names, by ours; several are joined as text
    constants: ByColumn[Cell]
    units: ByColumn[str]
    ignore: ZeroOrMore[str]
    #: Under the key "*", those of every column.
    missing: Annotated[ByColumn[OneOrMore[Cell]], _FOR_EVERY_COLUMN]
    cuts: ZeroOrMore[Annotated[str, AfterValidator(_checked_cut)]]

    @model_validator(mode="after")
    def _each_column_once(self) -> Self:
        if twice := self.columns.keys() & self.constants.keys():
            raise ValueError(f"'{min(twice)}' is in both 'columns' and 'constants'; keep one")
        return self

    def in_file(self, names: Iterable[str]) -> list[str]:
        """The file's columns from which those of these `names` are made."""
        own = (name for name in names if column_key(name) not in self.constants)
        found = (each for name in own for each in self.columns.get(column_key(name), [name]))
        return list({column_key(each): each for each in found if column_key(each) != ROW_NUMBER}.values())

    def preferred(self, tables: Sequence[tuple[str, Sequence[str]]]) -> list[int]:
        """The places of those of a file's `tables`, each a name and headings, that need no `extension`."""
        return list(range(len(tables)))


class TableFile(TableLayout):
    file: str


class RedshiftFile(TableFile):
    """A table of n(z)."""

    values: Annotated[Literal["counts", "density"] | None, AnyCase] = None
    redshifts: Annotated[Literal["centres", "lower_edges", "upper_edges"] | None, AnyCase] = None

    def preferred(self, tables: Sequence[tuple[str, Sequence[str]]]) -> list[int]:
        """A two-point file holds the n(z) of lens galaxies too."""
        names = [name.lower() * ("z_mid" in map(column_key, headings)) for name, headings in tables]
        sources = [place for place, name in enumerate(names) if name == "nz_source"]
        return sources or [place for place, name in enumerate(names) if "lens" not in name]


def _name_or(schema: type[TableFile]) -> BeforeValidator:
    def parse(value: Any) -> Any:
        if not isinstance(value, str | dict | TableFile):
            raise ValueError("give a file's name, or keys like {file: table.fits, extension: 1}")
        return value if isinstance(value, str) else schema.model_validate(value)

    return BeforeValidator(parse)


# A plain name stays a string, as the digests in stored chains depend on it.
TableEntry = Annotated[str | TableFile, _name_or(TableFile)]
RedshiftEntry = Annotated[str | RedshiftFile, _name_or(RedshiftFile)]
AS_IT_IS = TableLayout.model_validate({})


def table_file(entry: str | TableFile) -> TableFile:
    return TableFile.model_validate({"file": entry}) if isinstance(entry, str) else entry


def redshift_file(entry: str | RedshiftFile) -> RedshiftFile:
    return RedshiftFile.model_validate({"file": entry}) if isinstance(entry, str) else entry
