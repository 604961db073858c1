"""Read text and YAML files, and check them against a schema with messages that name the key."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args

import yaml
from bs4.dammit import UnicodeDammit
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from spt_des_likelihood.errors import InputError, suggestion

MAX_DOCUMENT_BYTES = 2**20
MAX_TABLE_BYTES = 256 * 2**20

Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
#: For a choice among words, in any letter case.
AnyCase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
#: For a list, which an ini file gives as words with spaces or commas between.
Words = BeforeValidator(lambda value: value.replace(",", " ").split() if isinstance(value, str) else value)


class Schema(BaseModel):
    """A set of keys in which an unknown one is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


SchemaType = TypeVar("SchemaType", bound=Schema)


def check_file(path: Path, max_bytes: int | None = None) -> None:
    if not path.is_file():
        raise InputError(f"{path}: there is no such file")
    if max_bytes is not None and path.stat().st_size > max_bytes:
        raise InputError(f"{path}: the file is larger than the limit of {max_bytes >> 20} MiB")


def read_text(path: Path, max_bytes: int = MAX_DOCUMENT_BYTES) -> str:
    """A file's text, from UTF-8 or from the UTF-16 and Windows-1252 that Excel writes."""
    check_file(path, max_bytes)
    text = UnicodeDammit(path.read_bytes() or b"\n", user_encodings=["utf-8", "windows-1252"]).unicode_markup
    if text is None or "\0" in text:
        raise InputError(f"{path}: the file is not text in a known encoding; save it as UTF-8")
    return text.replace("\r\n", "\n").replace("\r", "\n")


class _Loader(yaml.SafeLoader):
    """Folds keys to lower case, and refuses a repeated one instead of keeping the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        for key, count in Counter(str(key.value).lower() for key, _ in node.value).items():
            if count > 1:
                raise yaml.YAMLError(f"the key '{key}' is given twice; keep one")
        return {str(key).lower(): value for key, value in super().construct_mapping(node, deep).items()}


def read_yaml(path: Path) -> dict[str, Any]:
    """A YAML file's mapping, with its keys in lower case."""
    text = read_text(path)
    try:
        content = yaml.load(text, _Loader)
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{path}: not valid YAML: {error}") from None
    if not isinstance(content, dict):
        raise InputError(f"{path}: expected lines of the form 'key: value'")
    return content


def validated(schema: type[SchemaType], content: Any, source: object, context: Any = None) -> SchemaType:
    """Build `schema` from `content`, or raise an `InputError` that starts with `source`."""
    try:
        return schema.model_validate(content, context=context)
    except ValidationError as error:
        # A misspelt key is also a missing one; the misspelling is the cause.
        problem = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
    key = ".".join(map(str, problem["loc"])).removesuffix(".[key]")
    if problem["type"] == "extra_forbidden":
        *parents, name = map(str, problem["loc"])
        raise InputError(f"{source}: unknown key '{key}'; {suggestion(name, _keys(schema, parents))}")
    if problem["type"] == "missing":
        raise InputError(f"{source}: the key '{key}' is missing; add it")
    reason = problem["msg"].removeprefix("Value error, ")
    where = f"'{key}' is {str(problem['input'])[:60]!r}: " if key else ""
    raise InputError(f"{source}: {where}{reason[0].lower()}{reason[1:]}")


def _schemas_in(annotation: Any) -> list[Any]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return [annotation]
    return [schema for part in get_args(annotation) for schema in _schemas_in(part)]


def _keys(schema: Any, path: list[str]) -> list[str]:
    for name in path:
        if name not in schema.model_fields:  # the user's own name for an entry
            continue
        schema = _schemas_in(schema.model_fields[name].annotation)[0]
    return list(schema.model_fields)
