"""A database of an earlier release works before its ALTER EXTENSION, and loses nothing by it.

Each test of the script runs twice: on the one that ships, and on one generated for a made-up next
release in which every object grows, so that the generator is tested whatever a release changes.
"""

import dataclasses
import json
import os
import re
import zlib

import pytest

import schema
import schema_sql
import schema_upgrade
from harness import ROOT, Installation
from harness.catalog import functions, read_everything, views
from harness.system import give_to_server
from scenes import assert_everything_works
from schema_model import Field, SchemaError, View, load

# Each object of the extension with all that a script can say about it.
DEFINITIONS = """
    SELECT pg_describe_object(classid, objid, 0) AS object,
           pg_get_functiondef(p.oid) AS function, pg_get_viewdef(c.oid) AS view,
           ARRAY(SELECT initprivs::text FROM pg_init_privs
                 WHERE (classoid, objoid) = (classid, objid)) AS initial_privileges,
           coalesce(proacl, relacl)::text AS privileges,
           ARRAY(SELECT format('%s %s', objsubid, description) FROM pg_description
                 WHERE (classoid, objoid) = (classid, objid) ORDER BY objsubid) AS comments
    FROM pg_depend
    LEFT JOIN pg_proc p ON (classid, objid) = (p.tableoid, p.oid)
    LEFT JOIN pg_class c ON (classid, objid) = (c.tableoid, c.oid)
    WHERE deptype = 'e' AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'pglockext')
    ORDER BY 1"""
PRIVILEGES = """
    SELECT proname::text AS name, proowner AS owner, proacl::text AS acl FROM pg_proc
    WHERE pronamespace = 'pglockext'::regnamespace
    UNION SELECT relname, relowner, relacl::text FROM pg_class
    WHERE relnamespace = 'pglockext'::regnamespace ORDER BY 1"""
USERS_CHANGES = """
    CREATE ROLE lead; CREATE ROLE "De puty";
    GRANT ALL ON ALL ROUTINES IN SCHEMA pglockext TO lead WITH GRANT OPTION;
    SET ROLE lead; GRANT EXECUTE ON FUNCTION pglockext.reset TO "De puty"; RESET ROLE;
    REVOKE ALL ON FUNCTION pglockext.explain_locks, pglockext.read_blockers FROM PUBLIC;
    REVOKE ALL ON pglockext.blockers FROM PUBLIC;
    GRANT SELECT ON pglockext.blockers TO "De puty";
    CREATE VIEW on_view AS SELECT * FROM pglockext.blockers;
    CREATE VIEW on_function AS SELECT * FROM pglockext.explain_locks('TABLE pg_am')"""
# A call of each function of 0.1.0, by its name. The other generators take only a duration.
CALLS = {
    "counter_relations": ["1"],
    "explain_locks": ["'TABLE pg_am'"],
    "fastpath_fit": ["'TABLE pg_am'::text", "ARRAY[1259]::oid[]"],
    "fastpath_group": ["1259"],
    "load_cancel": ["(SELECT max(run_id) FROM pglockext.load_runs)"],
    "load_script": ["'SELECT 1', duration => '100ms'"],
    "load_wait": [""],
    "report": [""],
    "reset": [""],
    "strong_counter": ["1259"],
}


def grown(feature):
    column, argument = Field("later", "text", "New."), Field("added", "integer", "New.", "1")
    return dataclasses.replace(
        feature,
        views=[dataclasses.replace(v, columns=[*v.columns, column]) for v in feature.views],
        functions=[
            dataclasses.replace(
                f, args=[*f.args, argument], columns=f.columns and [*f.columns, column]
            )
            for f in feature.functions
        ],
    )


@pytest.fixture(params=["shipped", "made-up"])
def new_version(request):
    if request.param == "shipped":
        yield schema.default_version()
        return
    features = [grown(feature) for feature in load(ROOT / "src")]
    features[0].views.append(View("novel", "New.", [Field("a", "text", "It's new; really.")]))
    script = schema_sql.render(features).replace("'pglockext_novel'", "'pglockext_info'")
    version = f"next{os.getpid()}"
    folder = Installation.current().sharedir / "extension"
    files = {
        folder / f"pglockext--{version}.sql": script,
        folder / f"pglockext--0.1.0--{version}.sql": schema_upgrade.render(
            "0.1.0", schema.releases()["0.1.0"], script
        ),
    }
    for path, text in files.items():
        path.write_text(text)
    yield version
    for path in files:
        path.unlink()


def install(session, version):
    session.execute(f"DROP EXTENSION pglockext; CREATE EXTENSION pglockext VERSION '{version}'")


def test_an_upgraded_database_equals_a_fresh_one(session, new_version):
    install(session, new_version)
    fresh = session.rows(DEFINITIONS), session.rows(PRIVILEGES)
    for version in schema.releases():
        install(session, version)
        session.execute(f"ALTER EXTENSION pglockext UPDATE TO '{new_version}'")
        assert (session.rows(DEFINITIONS), session.rows(PRIVILEGES)) == fresh, version
    assert session.notices == []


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


def test_grants_and_views_outlive_an_upgrade_and_then_a_dump(server, db, session, new_version):
    install(session, "0.1.0")
    session.execute(USERS_CHANGES)
    privileges = session.rows(PRIVILEGES)
    explained = "SELECT mode, relation_name FROM on_function WHERE relid = 'pg_am'::regclass"
    answer = session.rows(explained)
    assert answer

    session.execute(f"ALTER EXTENSION pglockext UPDATE TO '{new_version}'")

    upgraded = session.rows(PRIVILEGES)
    assert [row for row in privileges if row not in upgraded] == []
    kept = [row.name for row in upgraded if row.name.endswith("_0_1_0")]
    assert kept in ([], ["explain_locks_0_1_0"]) and len(session.notices) == len(kept)
    assert session.rows(explained) == answer
    # The server must know of the moved grants, or the role could be dropped from under them.
    assert "function pglockext.reset(" in session.error('DROP ROLE "De puty"').diag.message_detail

    dump = db.run("pg_dump").stdout.replace(
        "pglockext WITH SCHEMA pglockext;", f"pglockext VERSION '{new_version}';"
    )
    copy = server.create_database("copy", extension=False)
    copy.psql(dump)
    restored = copy.connect()
    assert list(map(unordered, restored.rows(PRIVILEGES))) == list(map(unordered, upgraded))
    assert restored.rows(explained) == answer
    assert restored.rows("TABLE on_view") == []

    restored.execute("DROP VIEW on_view, on_function; DROP EXTENSION pglockext")
    assert restored.rows(PRIVILEGES) == []


def unordered(privileges):
    return privileges.name, set((privileges.acl or "").strip("{}").split(","))


def test_a_database_that_is_still_at_0_1_0_is_served(db, session):
    install(session, "0.1.0")
    assert_everything_works(db)
    # load_cancel and load_wait need a run.
    generators_first = sorted(functions(session), key=lambda f: f.name in CALLS)
    for function in generators_first:
        for arguments in CALLS.get(function.name, ["clients => 2, duration => '100ms'"]):
            verb = "CALL" if function.is_procedure else "SELECT * FROM"
            session.execute(f"{verb} pglockext.{function.name}({arguments})")
    assert read_everything(session).keys() > set(views(session))


def for_cluster(saved, system_identifier):
    """A statistics file names its cluster first, as a varint after 16 bytes that end in a checksum."""
    end = next(at for at in range(16, len(saved)) if saved[at] < 0x80) + 1
    groups = [system_identifier >> at & 0x7F for at in range(0, system_identifier.bit_length(), 7)]
    body = bytes([*(group | 0x80 for group in groups[:-1]), groups[-1]]) + saved[end:]
    return saved[:12] + zlib.crc32(body).to_bytes(4, "little") + body


def test_the_statistics_file_of_0_1_0_loads_whole(new_cluster):
    """The real 0.1.0 wrote the file, and the rows that it read from it: see test/upgrade."""
    recorded = ROOT / "test/trust/releases/0.1.0"
    cluster = new_cluster()
    identifier = cluster.connect().value("SELECT system_identifier FROM pg_control_system()")
    cluster.stop()
    file = cluster.data_dir / "pg_stat/pglockext.stat"
    file.write_bytes(for_cluster((recorded / file.name).read_bytes(), identifier % 2**64))
    give_to_server(file)

    session = cluster.start().connect(TimeZone="UTC")

    for view in ("stat_locks", "stat_statements", "stat_relations"):
        lines = (recorded / f"{view}.jsonl").read_text(encoding="utf-8").splitlines()
        columns, *expected = map(json.loads, lines)
        rows = session.column(f"SELECT to_json(v) FROM pglockext.{view} v WHERE datname = 'shop'")
        actual = [[row[name] for name in columns] for row in rows]
        assert sorted(actual, key=repr) == sorted(expected, key=repr), view


def test_an_argument_that_is_not_declared_is_absent(session):
    session.execute(
        """CREATE FUNCTION older(relid oid) RETURNS integer
           LANGUAGE c AS '$libdir/pglockext', 'pglockext_strong_counter'"""
    )
    assert session.value("SELECT older(1259) = pglockext.strong_counter(1259)")


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("    userid oid,\n", "    early oid,\n    userid oid,\n", "columns must begin with"),
        ("    userid oid,\n", "    userid bigint,\n", "columns must begin with"),
        ("    counter integer\n", "    counter integer,\n    more text\n", "needs a default"),
        ("format text DEFAULT 'text'", "format text", "needs a default"),
        ("format text DEFAULT", "form text DEFAULT", "arguments must begin with"),
        ("RETURNS boolean", "RETURNS text", "result type must stay"),
        ("VIEW pglockext.info AS", "VIEW pglockext.about AS", "pglockext.info: a released"),
        ("REVOKE ALL ON FUNCTION pglockext.reset(text) FROM PUBLIC;", "", "`public` must stay"),
    ],
)
def test_a_change_that_would_break_callers_is_refused(old, new, complaint):
    released = schema.releases()["0.1.0"]
    with pytest.raises(SchemaError, match=re.escape(complaint)):
        schema_upgrade.render("0.1.0", released, released.replace(old, new, 1))


def test_a_released_script_is_never_written(monkeypatch):
    monkeypatch.setattr(schema, "default_version", lambda: "0.1.0")
    monkeypatch.setattr(schema, "load", lambda folder: [grown(each) for each in load(folder)])
    with pytest.raises(SchemaError, match="0.1.0 is released"):
        schema.outputs()
