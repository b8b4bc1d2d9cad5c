"""Who may see and do what, for every view and function that the catalog lists."""

import socket
from contextlib import suppress

import psycopg
import pytest

from harness import Cluster, Session
from harness.catalog import functions, read_everything
from scenes import QUICK_HISTORY, DdlQueue, stage_deadlock

ADDRESS = "127.0.0.1"
REPORTS = {"report text", "report json", "report html"}
HISTORY = {"wait_history", "incidents", "deadlocks"}


def free_port():
    with socket.create_server((ADDRESS, 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture(scope="module")
def cluster():
    """Alice has had a pile-up and a deadlock in the database "shop", and is in another pile-up."""
    settings = {"listen_addresses": ADDRESS, "port": free_port(), "deadlock_timeout": "50ms"}
    cluster = Cluster(QUICK_HISTORY | settings)
    # A client address needs TCP, which only Alice may use.
    rules = f"local all all trust\nhost shop alice {ADDRESS}/32 trust\n"
    (cluster.data_dir / "pg_hba.conf").write_text(rules)

    def alice():
        session = Session.open(host=ADDRESS, port=settings["port"], dbname="shop", user="alice")
        cluster.sessions.append(session)
        return session

    with cluster:
        admin = cluster.create_database("shop").connect()
        admin.execute(
            """CREATE ROLE alice LOGIN; CREATE ROLE deputy LOGIN IN ROLE alice;
               CREATE ROLE plain LOGIN; CREATE ROLE monitor LOGIN IN ROLE pg_monitor;
               CREATE ROLE loader LOGIN CREATEDB;
               CREATE TABLE shop_table (k int); ALTER TABLE shop_table OWNER TO alice"""
        )
        for database in (admin, cluster.connect()):
            for function in functions(database):
                if function.name.startswith("load_"):
                    database.execute(
                        f"GRANT EXECUTE ON ROUTINE pglockext.{function.name} TO loader"
                    )
        stage_deadlock(alice, admin, "alices_words")
        DdlQueue.stage(alice, admin, "shop_table", "alices_words").end()
        DdlQueue.stage(alice, admin, "shop_table", "alices_words")
        yield cluster
        assert not cluster.crashes()


def showing(secret, cluster, role, database="shop"):
    """The views and reports in which a role finds some text."""
    with cluster.database(database).connect(role) as session:
        return {name for name, text in read_everything(session).items() if secret in text}


@pytest.mark.parametrize(
    ("secret", "at_least"),
    [
        (
            "alices_words",
            {"wait_chains", "blockers", "locks", "stat_statements"} | HISTORY | REPORTS,
        ),
        (ADDRESS, {"wait_chains", "blockers", "fastpath_backends", "wait_history", "incidents"}),
    ],
    ids=["query text", "client address"],
)
def test_only_a_role_and_monitors_see_its(cluster, secret, at_least):
    for role in ("postgres", "monitor", "alice", "deputy"):
        assert showing(secret, cluster, role) >= at_least, role
    for role in ("plain", "loader"):
        assert showing(secret, cluster, role) == set(), role


def test_set_role_gives_up_the_right_to_see(cluster):
    with cluster.database("shop").connect() as session:
        session.execute("SET ROLE plain")
        assert not any("alices_words" in text for text in read_everything(session).values())


def test_only_monitors_see_the_names_of_another_database(cluster):
    at_least = {"locks", "wait_chains", "blockers", "stat_relations", "incidents"} | REPORTS
    assert showing("shop_table", cluster, "plain", "shop") >= at_least
    assert showing("shop_table", cluster, "monitor", "postgres") >= at_least
    for role in ("plain", "loader"):
        assert showing("shop_table", cluster, role, "postgres") == set(), role


def call_with_nulls(function):
    arguments = ", ".join(f"NULL::{each}" for each in function.argument_types)
    verb = "CALL" if function.is_procedure else "SELECT"
    return f"{verb} pglockext.{function.name}({arguments})"


@pytest.mark.parametrize("role", ["plain", "monitor", "loader"])
def test_only_reset_and_the_load_functions_need_a_grant(cluster, role):
    with cluster.connect(role) as session:
        refused = set()
        for function in functions(session):
            try:
                session.execute(call_with_nulls(function))
            except psycopg.errors.InsufficientPrivilege:
                refused.add(function.name)
            except psycopg.DataError:
                pass  # It was called, and did not like its arguments.
        loads = {each.name for each in functions(session) if each.name.startswith("load_")}
    assert len(loads) >= 12
    assert refused == {"reset"} | (set() if role == "loader" else loads)


def test_no_function_lends_rights_on_a_table(cluster):
    calls = [
        "explain_locks('TABLE pg_authid', run => true)",
        "explain_locks('TABLE pg_authid')",
        "fastpath_fit('TABLE pg_authid'::text)",
    ]
    with cluster.connect("loader") as loader:
        for call in calls:
            assert loader.error(f"SELECT * FROM pglockext.{call}").sqlstate == "42501", call
        outcome = "SELECT * FROM pglockext.load_script('TABLE pg_authid', clients => 1, duration => '0.1s')"
        with suppress(psycopg.errors.InsufficientPrivilege):
            run = loader.row(outcome)
            assert run.transactions in (0, None) and "permission denied" in run.first_error


def test_credentials_are_kept_nowhere(server, db, session):
    session.execute("CREATE ROLE alice")
    holder, waiter = db.connect(), db.connect()
    holder.execute("BEGIN")
    holder.execute("ALTER ROLE alice PASSWORD 'hunter2'")
    holder.execute("SELECT 1")
    pending = waiter.send_blocked("ALTER ROLE alice PASSWORD 'hunter2'", session)
    session.wait_for("SELECT true FROM pglockext.incidents WHERE root_pid = %s", [holder.pid])
    session.wait_for("SELECT wait_time > 100 FROM pglockext.wait_chains WHERE depth = 1")
    holder.execute("ROLLBACK")
    pending.result()
    waiter.execute("SELECT 1")

    kept = session.wait_for("SELECT query FROM pglockext.wait_history WHERE pid = %s", [waiter.pid])
    assert kept.query == "ALTER ROLE"
    assert [name for name, text in read_everything(session).items() if "hunter2" in text] == []
