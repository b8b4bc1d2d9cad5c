"""The reference, the version numbers and the upgrade scripts agree with a live server."""

import json
import re
import tomllib

from harness import ROOT
from harness.catalog import functions, views

REFERENCE = ROOT / "docs/reference.md"
# Each object of the extension with all that a script can say about it.
DEFINITIONS = """
    SELECT pg_describe_object(classid, objid, 0) AS object,
           pg_get_functiondef(p.oid) AS function, pg_get_viewdef(c.oid) AS view,
           coalesce(proacl, relacl)::text AS privileges,
           ARRAY(SELECT format('%s %s', objsubid, description) FROM pg_description
                 WHERE (classoid, objoid) = (classid, objid) ORDER BY objsubid) AS comments
    FROM pg_depend
    LEFT JOIN pg_proc p ON (classid, objid) = (p.tableoid, p.oid)
    LEFT JOIN pg_class c ON (classid, objid) = (c.tableoid, c.oid)
    WHERE deptype = 'e' AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'pglockext')
    ORDER BY 1"""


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


def test_an_upgrade_from_each_release_equals_a_fresh_installation(session):
    fresh = session.rows(DEFINITIONS)
    releases = [path.stem.split("--") for path in ROOT.glob("sql/pglockext--*.sql")]
    versions = [parts[1] for parts in releases if len(parts) == 2]
    assert "0.1.0" in versions
    for version in versions:
        session.execute(f"DROP EXTENSION pglockext; CREATE EXTENSION pglockext VERSION '{version}'")
        session.execute("ALTER EXTENSION pglockext UPDATE")
        assert session.rows(DEFINITIONS) == fresh, version


def test_that_comparison_notices_a_difference(session):
    for change in (
        "COMMENT ON COLUMN pglockext.info.version IS 'other'",
        "REVOKE SELECT ON pglockext.info FROM PUBLIC",
        "ALTER FUNCTION pglockext.reset STRICT COST 7",
        "ALTER EXTENSION pglockext DROP VIEW pglockext.info",
    ):
        before = session.rows(DEFINITIONS)
        session.execute(change)
        assert session.rows(DEFINITIONS) != before, change
