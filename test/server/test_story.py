"""What a blocker's transaction has done, and where its statements come from."""

from urllib.parse import quote

import pytest
from on_disk import QUICK, SECRET, files, wait_until_saved
from past import Past
from pooler import pipelined
from scene import ALTER, READ, Scene, has, update

CART = {"route": "/cart/{id}?a='b'", "framework": "django 5", "täg": "é"}
SQLCOMMENTER = "/*" + ",".join(f"{quote(k)}='{quote(v, '')}'" for k, v in CART.items()) + "*/"
JOB = {"application": "Shop", "job": "Billing::Nightly"}
MARGINALIA = "/*application:Shop,job:Billing::Nightly*/"
PADDING = " AND id <> 0" * 2000
HIDDEN = "<insufficient privilege>"


def story(session, pid):
    return session.rows("SELECT * FROM pglockext.transaction_statements WHERE pid = %s", [pid])


def texts(rows):
    return [row.query for row in rows]


def test_statements_come_in_order_with_the_times_that_the_server_gives(scene):
    root, starts = scene.idle(), []
    script = ["BEGIN", update(1), "SELECT pg_sleep(0.05)", "SAVEPOINT a", "SELECT 1"]
    times = "SELECT query_start, state_change FROM pg_stat_activity WHERE pid = %s"
    for statement in script:
        root.execute(statement)
        starts.append(scene.observer.row(times, [root.pid]))
    rows = story(scene.observer, root.pid)
    assert [(it.seq, it.query) for it in rows] == list(enumerate(script, 1))
    assert [it.started_at for it in rows] == [it.query_start for it in starts]
    assert rows[2].duration >= 50
    for row, own, later in zip(rows, starts, starts[1:], strict=False):
        whole = (later.query_start - own.query_start).total_seconds() * 1000
        assert row.duration + row.idle_after == pytest.approx(whole)
        assert row.duration <= (own.state_change - own.query_start).total_seconds() * 1000
    root.execute("COMMIT")
    assert story(scene.observer, root.pid) == []
    root.execute("BEGIN; SELECT 2")
    assert texts(story(scene.observer, root.pid)) == ["BEGIN", "SELECT 2"]


def test_a_long_transaction_keeps_its_first_and_latest(scene):
    root = scene.idle("BEGIN", *(f"SELECT {n}" for n in range(2, 101)))
    rows = story(scene.observer, root.pid)
    assert [it.seq for it in rows] == [*range(1, 9), *range(85, 101)]
    assert texts(rows[1:]) == [f"SELECT {it.seq}" for it in rows[1:]]
    assert rows[7].idle_after is None


def test_statements_that_run_wait_fail_or_nest(scene):
    nested = "DO $$ BEGIN PERFORM 1; PERFORM 2; END $$"
    root = scene.idle("BEGIN", nested, "SAVEPOINT a")
    root.error("SELECT 1 / bal FROM acct")
    root.execute("ROLLBACK TO a; LOCK acct")
    waiter, alone = scene.waiter("BEGIN", "SELECT 1", READ), scene.active()
    assert texts(story(scene.observer, root.pid)) == [
        *("BEGIN", nested, "SAVEPOINT a", "SELECT 1 / bal FROM acct", "ROLLBACK TO a", "LOCK acct")
    ]
    assert all(it.idle_after is not None for it in story(scene.observer, root.pid))
    assert texts(story(scene.observer, waiter.pid)) == ["BEGIN", "SELECT 1", READ]
    [running] = story(scene.observer, alone.pid)
    has(running, seq=1, query="SELECT pg_sleep(600)", idle_after=None)
    assert running.duration > 0


def test_a_password_is_never_shown(scene):
    root = scene.idle("BEGIN", f"CREATE ROLE x PASSWORD '{SECRET}'", "SELECT 1")
    assert texts(story(scene.observer, root.pid)) == ["BEGIN", "CREATE ROLE", "SELECT 1"]


@pytest.mark.parametrize("padding", ["", PADDING], ids=["short", "long"])
def test_tags_reach_every_view(db, padding):
    past = Past(db)
    root = past.idle("BEGIN", f"{update(1)}{padding} {SQLCOMMENTER};", f"{MARGINALIA} SELECT 1")
    for_row = past.waiter(f"{update(1)}{padding} {MARGINALIA}")
    alter = past.waiter(f"{ALTER} /* a note */")
    in_parser = past.waiter(f"{READ} WHERE true{padding} {SQLCOMMENTER}")
    has(past.blocker(), tags=JOB)
    assert [past.chain(it).tags for it in (root, for_row, alter, in_parser)] == [
        JOB,
        JOB,
        None,
        CART,
    ]
    assert [it.tags for it in story(past.observer, root.pid)] == [None, CART, JOB]
    past.release(root, for_row, alter, in_parser)
    assert [past.wait(it).tags for it in (for_row, alter, in_parser)] == [JOB, None, CART]


def test_an_incident_keeps_its_roots_statements_over_a_restart(new_cluster):
    cluster = new_cluster(QUICK)
    past = Past(cluster.create_database("shop"))
    locking = f"UPDATE acct SET bal = length('{SECRET}') /* {SECRET} */ WHERE id = 1{PADDING}"
    root = past.idle("BEGIN", READ, f"{locking} {SQLCOMMENTER}")
    waiter = past.waiter(f"{update(1)} {MARGINALIA}")
    has(past.blocker(), lock_tags=CART)
    why = past.observer.column("SELECT * FROM pglockext.why()")
    assert "  Row:       (id)=(1)" in why and any("route=/cart/{id}" in line for line in why)
    past.until_waited(waiter)
    root.execute("SELECT 'later'")
    past.release(root, waiter)
    incident = past.incident()
    has(incident, root_lock_tags=CART)
    rows = past.rows("incident_statements")
    assert [(it.incident_id, it.pid) for it in rows] == [(incident.incident_id, root.pid)] * 4
    assert [it.took_lock for it in rows] == [False, False, True, False]
    assert SECRET in rows[2].query and rows[3].query == "SELECT 'later'"
    has(past.wait(waiter), row_key="(id)=(1)")
    wait_until_saved(past.observer)

    cluster.restart()
    session = cluster.database("shop").connect()
    kept = session.rows("TABLE pglockext.incident_statements")
    assert [it | {"query": None} for it in kept] == [it | {"query": None} for it in rows]
    assert kept[2].query.startswith("UPDATE acct SET bal = length($1) WHERE")
    has(session.row("TABLE pglockext.incidents"), root_lock_tags=CART)
    has(session.row("TABLE pglockext.wait_history"), tags=JOB, row_key=None)
    assert not any(SECRET.encode() in it.read_bytes() for it in files(cluster))


def test_an_incident_has_what_its_root_did_just_before_the_end(db):
    past = Past(db)
    root, waiter = past.idle("BEGIN", update(1)), past.waiter(update(1))
    # By then a story that has changed is written only rarely.
    past.until_waited(waiter, 1500)
    for statement in ("SELECT 1", "SELECT 2"):
        root.execute(statement)
        past.until_sampled()
    past.release(root, waiter)
    past.incident()
    assert texts(past.rows("incident_statements"))[-2:] == ["SELECT 1", "SELECT 2"]


def test_text_and_tags_are_for_those_who_see_the_query(db):
    past = Past(db)
    past.observer.execute("CREATE ROLE guest LOGIN; CREATE ROLE watcher LOGIN IN ROLE pg_monitor")
    guest, watcher = db.connect("guest"), db.connect("watcher")
    root, waiter = (
        past.idle("BEGIN", f"{update(1)} {MARGINALIA}"),
        past.waiter(f"{update(1)} {MARGINALIA}"),
    )

    def check(**columns):
        for view, column in columns.items():
            query = f"SELECT DISTINCT {column} FROM pglockext.{view} WHERE {column} IS NOT NULL"
            assert (watcher.column(query), guest.column(query)) == ([JOB], [])
            assert "Billing" not in str(guest.rows(f"TABLE pglockext.{view}"))
        assert "Billing" not in str(guest.rows("SELECT * FROM pglockext.why()"))
        assert "Billing" not in watcher.value("SELECT pglockext.report('json')")

    check(blockers="lock_tags", wait_chains="tags", transaction_statements="tags")
    has(story(guest, root.pid)[1], query=HIDDEN, queryid=None, started_at=None, duration=None)
    past.release(root, waiter)
    past.incident()
    check(wait_history="tags", incidents="root_lock_tags", incident_statements="tags")


def test_a_pipeline_behind_a_pooler(db, pooler):
    scene, worker = Scene(db), pooler.connect("worker")
    # The second time round, the driver has prepared them.
    worker.prepare_threshold = 0
    script = ["BEGIN", f"{update(7)} {MARGINALIA}", "SELECT pg_backend_pid()"]
    for _ in range(2):
        [(pid,)] = pipelined(worker, *script)
        assert texts(story(scene.observer, pid)) == script
        waiter = scene.waiter(update(7))
        shown = pooler.psql("SELECT pid, lock_tags->>'job', row_key FROM pglockext.blockers", "-At")
        assert shown == f"{pid}|Billing::Nightly|(id)=(7)\n"
        worker.execute("COMMIT")
        waiter.pending.result()
        assert story(scene.observer, pid) == []
