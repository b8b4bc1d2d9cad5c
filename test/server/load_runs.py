"""What the tests of the load generators share."""

from datetime import timedelta

from psycopg import sql
from psycopg.types.json import Jsonb

from harness import wait_until

FOREVER = timedelta(hours=1)
OUR_WORKERS = "FROM pg_stat_activity WHERE backend_type LIKE 'pglockext load%'"


def call(session, scenario, **arguments):
    """The text of a call. Runs are short and small unless the arguments say otherwise."""
    arguments = {"clients": 2, "duration": "150ms"} | arguments
    listed = sql.SQL(", ").join(
        sql.SQL("{} => {}").format(sql.Identifier(name), Jsonb(it) if isinstance(it, dict) else it)
        for name, it in arguments.items()
    )
    return f"SELECT * FROM pglockext.load_{scenario}({listed.as_string(session)})"


def load(session, scenario, **arguments):
    return session.row(call(session, scenario, **arguments))


def load_until(session, is_enough, scenario, **arguments):
    """A finished run, made longer until it is enough, since a busy machine gets less done."""
    for milliseconds in (150, 600, 2400, 9600):
        run = load(session, scenario, duration=f"{milliseconds}ms", **arguments)
        assert run.state == "done", run
        if is_enough(run):
            return run
    raise AssertionError(f"never enough: {run}")


def load_some(session, scenario, **arguments):
    return load_until(session, lambda run: run.transactions >= 10, scenario, **arguments)


def start(session, scenario, **arguments):
    """The id of a run that goes on until it is stopped."""
    return load(session, scenario, **{"duration": FOREVER, "wait": False} | arguments).run_id


def run_of(session, run_id):
    return session.row("SELECT * FROM pglockext.load_runs WHERE run_id = %s", [run_id])


def wait_until_measuring(session, transactions=0):
    """The row of the run in progress, once it has got this far."""
    measuring = "SELECT * FROM pglockext.load_runs WHERE state = 'running' AND transactions >= %s"
    return session.wait_for(measuring, [transactions])


def wait_until_over(session, run_id):
    session.wait_for(
        "SELECT state NOT IN ('queued', 'running') FROM pglockext.load_runs WHERE run_id = %s",
        [run_id],
    )
    return run_of(session, run_id)


def cancel(session, run_id):
    assert session.value("SELECT pglockext.load_cancel(%s)", [run_id])
    return run_of(session, run_id)


def scratch_databases(session):
    return session.rows("SELECT oid, datname FROM pg_database WHERE datname ~ '^pglockext_load'")


def wait_until_no_workers(session):
    wait_until(lambda: session.value(f"SELECT count(*) {OUR_WORKERS}") == 0, "the workers to exit")
