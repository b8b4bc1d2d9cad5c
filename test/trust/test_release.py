"""The reference and the version numbers agree with a live server."""

import json
import re
import tomllib

from harness import ROOT
from harness.catalog import functions, views

REFERENCE = ROOT / "docs/reference.md"


def documented():
    """Each heading of the reference, with the names in the first cells of its tables."""
    names = {}
    for section in re.split(r"(?m)^#+ ", REFERENCE.read_text())[1:]:
        first_cells = " ".join(re.findall(r"(?m)^\| (`.*?`) \|", section))
        heading = section.partition("\n")[0]
        names.setdefault(heading, set()).update(re.findall(r"`(.*?)`", first_cells))
    return names


def test_the_reference_has_every_view_function_column_and_argument(session):
    actual = {}
    for view in views(session):
        columns = session.execute(f"SELECT * FROM pglockext.{view} LIMIT 0").description
        actual[f"`{view}`"] = {column.name for column in columns}
    for function in functions(session):
        actual.setdefault(f"`{function.name}()`", set()).update(function.argument_names)
    assert {k: names for k, names in documented().items() if k.startswith("`")} == actual


def test_the_reference_has_every_setting_with_its_default_and_context(new_cluster):
    rows = re.findall(r"(?m)^\| `(pglockext\.\w+)` \| `?(.*?)`? \| (\S+) \|", REFERENCE.read_text())
    actual = (
        new_cluster()
        .connect()
        .rows(
            "SELECT name, current_setting(name), context FROM pg_settings WHERE name LIKE 'pglockext.%'"
        )
    )
    assert sorted(rows) == sorted(tuple(row.values()) for row in actual)


def test_the_version_is_the_same_everywhere(session):
    meta = json.loads((ROOT / "META.json").read_text())
    cargo = tomllib.loads((ROOT / "Cargo.toml").read_text())
    version = session.value("SELECT extversion FROM pg_extension WHERE extname = 'pglockext'")
    assert session.value("SELECT version FROM pglockext.info") == version
    assert cargo["workspace"]["package"]["version"] == meta["version"] == version
    assert meta["provides"]["pglockext"]["version"] == version
    assert meta["provides"]["pglockext"]["file"] == f"sql/pglockext--{version}.sql"
