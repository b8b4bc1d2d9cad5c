"""A remedy prefers a step that leaves nothing behind, and otherwise says what is left."""

import re
import subprocess

import pytest
from scene import ALTER, DETACH, PARTITIONS, READ, has, update

PENDING = "SELECT count(*) FROM pg_inherits WHERE inhdetachpending"
INVALID = "SELECT indexrelid::regclass::text FROM pg_index WHERE NOT indisvalid ORDER BY 1"


def finishing_sql(blocker):
    return re.search(r"run: (.*?;)", blocker.remedy_risk)[1]


def test_a_half_done_detach_is_spared(scene):
    scene.observer.execute(PARTITIONS)
    a, b, c = scene.idle("BEGIN", "TABLE ev1"), scene.waiter(DETACH), scene.waiter("TABLE ev1")

    assert f"Do not cancel pid {b.pid}" in scene.blocker().explanation
    scene.cure(terminated=[a], freed=[b, c])
    assert scene.observer.value("SELECT count(*) FROM pg_inherits") == 0


def test_a_detach_that_has_not_begun_is_cancelled(scene):
    scene.observer.execute(PARTITIONS)
    scene.idle("BEGIN", "LOCK ev IN SHARE MODE")
    b, c = scene.waiter(DETACH), scene.waiter("BEGIN", "LOCK ev IN SHARE MODE")

    assert "has changed nothing yet" in scene.blocker().remedy_risk
    scene.cure(canceled=[b], freed=[c])
    assert scene.observer.value(PENDING) == 0


def test_a_detach_is_cancelled_as_a_last_resort(scene):
    scene.observer.execute(PARTITIONS)
    scene.idle("BEGIN", "TABLE ev1", "PREPARE TRANSACTION 'lost'")
    b, c = scene.waiter(DETACH), scene.waiter("TABLE ev1")

    blocker = scene.blocker()
    assert "rolls back" not in blocker.remedy_risk
    scene.cure(canceled=[b], freed=[c])
    assert scene.observer.value(PENDING) == 1
    assert scene.observer.error("INSERT INTO ev VALUES (1)").sqlstate == "23514"
    scene.observer.execute("ROLLBACK PREPARED 'lost'")
    scene.observer.execute(finishing_sql(blocker))
    assert scene.observer.value("SELECT count(*) FROM pg_inherits") == 0


@pytest.fixture
def gated(scene):
    """Rows of acct take forever to index by slow(), in a session with an application name."""
    scene.observer.execute("""
        CREATE FUNCTION slow(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
            PERFORM pg_sleep(600) WHERE current_setting('application_name') = 'slow';
            RETURN n;
        END $$""")

    def start(statement):
        session = scene.idle(application_name="slow")
        session.pending = session.send(statement)
        scene.wait_for_event(session, "PgSleep")
        return session

    return start


def test_a_cancelled_build_leaves_its_index(scene, gated):
    a, b = gated("/* v2 */ create index concurrently on acct (slow(bal))"), scene.waiter(ALTER)

    blocker = scene.blocker()
    assert "no change is lost" not in blocker.remedy_risk
    scene.cure(canceled=[a], freed=[b])
    assert scene.observer.column(INVALID) == ["acct_slow_idx"]
    scene.observer.execute(finishing_sql(blocker))
    assert scene.observer.column(INVALID) == []


def test_a_cancelled_reindex_leaves_its_copies(scene, gated):
    scene.observer.execute("CREATE INDEX spare ON acct (slow(bal))")
    a, b = gated("REINDEX INDEX CONCURRENTLY spare"), scene.waiter(ALTER)
    assert "_ccnew" in scene.blocker().remedy_risk
    scene.cure(canceled=[a], freed=[b])
    assert scene.observer.column(INVALID) == ["spare_ccnew"]


def test_a_cancelled_copy_leaves_part_of_its_file(scene, gated, db):
    path = db.cluster.folder / "rows.txt"
    scene.observer.execute("INSERT INTO acct SELECT generate_series(101, 5000)")
    a = gated(f"COPY (SELECT CASE WHEN id < 5000 THEN id ELSE slow(id) END FROM acct) TO '{path}'")
    b = scene.waiter(ALTER)
    assert "only a part of the rows" in scene.blocker().remedy_risk
    scene.cure(canceled=[a], freed=[b])
    assert 0 < len(path.read_text().splitlines()) < 5000


def test_a_deadlock_is_broken_where_nothing_is_left(scene):
    scene.observer.execute("CREATE INDEX spare ON acct (bal)")
    first = scene.idle("BEGIN", READ)
    drop = scene.waiter("DROP INDEX CONCURRENTLY spare")
    second = scene.idle("BEGIN", READ)
    scene.block(second, ALTER)
    first.execute("COMMIT")
    # In its second round the drop waits for `second`, and so is the last to begin waiting.
    scene.observer.wait_for("SELECT kind = 'cycle' FROM pglockext.blockers")

    has(scene.blocker(), pid=drop.pid)
    scene.cure(canceled=[second], freed=[drop])
    assert scene.observer.value("SELECT to_regclass('spare')") is None


@pytest.mark.parametrize(
    "statement",
    [
        f"DO 'BEGIN {update(2)}; COMMIT; {update(1)}; PERFORM pg_sleep(600); END'",
        f"BEGIN; {update(2)}; COMMIT; {update(1)}; SELECT pg_sleep(600)",
    ],
)
def test_earlier_commits_stay(scene, gated, statement):
    a, b = gated(statement), scene.waiter(update(1))
    assert re.search("Those stay|has committed stays", scene.blocker().remedy_risk)
    scene.cure(canceled=[a], freed=[b])
    assert scene.observer.column("SELECT bal FROM acct WHERE id < 3 ORDER BY id") == [1, 1]


def test_a_queued_script_is_cancelled_like_any_ddl(scene):
    scene.idle("BEGIN", READ)
    b, c = scene.waiter(f"BEGIN; {ALTER}; COMMIT; ANALYZE acct"), scene.waiter(READ)
    scene.cure(canceled=[b], freed=[c])


def test_a_procedure_that_has_not_committed_is_rolled_back(scene, gated):
    a = gated(f"DO 'BEGIN {update(1)}; PERFORM pg_sleep(600); COMMIT; END'")
    b = scene.waiter(update(1))
    assert scene.blocker().remedy_risk.endswith("Uncommitted changes are rolled back.")
    scene.cure(canceled=[a], freed=[b])


def test_a_backup_would_fail(scene, db):
    scene.observer.execute("INSERT INTO acct SELECT generate_series(101, 200000)")
    where = ["-h", db.cluster.socket_dir, "-p", "5432", "-U", "postgres", db.name]
    program = db.cluster.installation.program("pg_dump")
    # Nobody reads its output, so it stops in the middle of the table.
    with subprocess.Popen(
        [program, *where], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as dump:
        pid = scene.observer.wait_for(
            """SELECT pid FROM pg_stat_activity
               WHERE starts_with(query, 'COPY public.acct') AND wait_event = 'ClientWrite'"""
        ).pid
        b = scene.waiter("TRUNCATE acct, entry")
        blocker = scene.blocker()
        assert blocker.explanation.startswith(f"Pid {pid} [pg_dump]")
        assert "a backup, which would fail" in blocker.remedy_risk
        assert "no change is lost" not in blocker.remedy_risk
        assert scene.observer.column(blocker.remedy) == [True]
        dump.communicate()
        b.pending.result()
    assert dump.returncode != 0
