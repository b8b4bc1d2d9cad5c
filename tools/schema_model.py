"""The declarations of src/features/*/schema*.toml, read and checked."""

import math
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

Table = dict[str, Any]
T = TypeVar("T")


class SchemaError(Exception):
    """A declaration is wrong."""


@dataclass(frozen=True)
class Field:
    """A column or an argument. `group` names the reusable list that it came from."""

    name: str
    type: str
    comment: str
    default: str = ""
    group: str = ""


@dataclass(frozen=True)
class View:
    name: str
    comment: str
    columns: list[Field]


@dataclass(frozen=True)
class Function:
    name: str
    comment: str
    args: list[Field] = field(default_factory=list)
    columns: list[Field] = field(default_factory=list)
    returns: str = "void"
    symbol: str = ""
    public: bool = True
    procedure: bool = False
    options: str = ""


@dataclass(frozen=True)
class Setting:
    name: str
    default: str
    context: str
    comment: str


@dataclass(frozen=True)
class Feature:
    """One TOML file."""

    section: str
    views: list[View]
    functions: list[Function]
    settings: list[Setting]


@contextmanager
def _blame(place: str) -> Iterator[None]:
    """Say where a mistake is. A dataclass reports an unknown or missing key as TypeError."""
    try:
        yield
    except (SchemaError, TypeError, tomllib.TOMLDecodeError) as error:
        raise SchemaError(f"{place}: {error}") from None


def _field(entry: list[str], kind: str, group: str) -> Field:
    match kind, entry:
        case "columns", [name, sql_type, comment] if comment:
            return Field(name, sql_type, comment, group=group)
        case "args", [name, sql_type, default, comment] if comment:
            return Field(name, sql_type, comment, default, group)
    shape = "[name, type, comment]" if kind == "columns" else "[name, type, default, comment]"
    raise SchemaError(f"{entry} is not {shape}")


def _fields(entries: list[Any], kind: str, groups: Table, group: str = "") -> list[Field]:
    fields: list[Field] = []
    for entry in entries:
        if not isinstance(entry, str):
            fields.append(_field(entry, kind, group))
        elif (name := entry.removeprefix("@")) in groups:
            fields += _fields(groups[name], kind, groups, name)
        else:
            raise SchemaError(f"there is no group {entry}")
    names = [each.name for each in fields]
    if repeated := sorted({name for name in names if names.count(name) > 1}):
        raise SchemaError(f"{', '.join(repeated)} declared twice")
    return fields


def _objects(kind: type[T], tables: list[Table], groups: dict[str, Table]) -> list[T]:
    objects = []
    for table in tables:
        with _blame(table.get("name", "unnamed object")):
            lists = {key: _fields(table[key], key, groups[key]) for key in groups if key in table}
            objects.append(kind(**(table | lists)))
    return objects


def _files(source: Path) -> list[tuple[Path, Table]]:
    """The shared columns, and then the features by their `order`. Those without one come last."""
    files = []
    for path in [source / "lookup/columns.toml", *sorted(source.glob("features/*/schema*.toml"))]:
        with _blame(str(path)):
            files.append((path, tomllib.loads(path.read_text(encoding="utf-8"))))
    return [files[0], *sorted(files[1:], key=lambda file: file[1].pop("order", math.inf))]


def load(source: Path) -> list[Feature]:
    """A group can be used in its own file and in later ones."""
    groups: dict[str, Table] = {"columns": {}, "args": {}}
    features = []
    for path, file in _files(source):
        with _blame(str(path)):
            for kind, key in (("columns", "groups"), ("args", "arg_groups")):
                declared = file.pop(key, {})
                if repeated := declared.keys() & groups[kind].keys():
                    raise SchemaError(f"group {', '.join(sorted(repeated))} declared twice")
                groups[kind] |= declared
            features.append(
                Feature(
                    file.pop("section", path.parent.name),
                    _objects(View, file.pop("view", []), groups),
                    _objects(Function, file.pop("function", []), groups),
                    _objects(Setting, file.pop("setting", []), groups),
                )
            )
            if file:
                raise SchemaError(f"unknown key {', '.join(file)}")
    return features
