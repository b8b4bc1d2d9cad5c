"""Advice on lightweight locks and pins. Each remedy is followed."""

import pytest
from advising import await_finding, findings, reset

from harness.crowds import APPEND, APPENDED, LOCK_ON_PAGE, PAGED, crowd, partitioned

WORST_SHARE = """
    SELECT sum(time) > 40000, coalesce(max(time) FILTER (WHERE is_for_page), 0) / sum(time) AS share
    FROM (SELECT wait_event = 'BufferContent' AS is_for_page, sum(wait_time) AS time
          FROM pglockext.stat_waits WHERE datname = current_database() GROUP BY 1, relid) waits"""


@pytest.fixture(autouse=True)
def quick_samples(server):
    if "pglockext.sample_interval" not in server.settings:
        server.reload({"pglockext.sample_interval": "10ms"})


def hottest(db, session, script, finding=None):
    """The share of all time that went on one relation's pages, and the finding about it."""
    with crowd(db, script):
        reset(session)
        return session.wait_for(WORST_SHARE).share, finding and await_finding(session, finding)


def test_a_hot_index_page_goes_with_hash_partitions(db, session):
    session.execute(f"{APPENDED}; ALTER SEQUENCE log_id_seq CACHE 100")
    before, row = hottest(db, session, APPEND, "hot_index_page")
    assert row.subject == "public.log_pkey" and row.time_lost >= 2000
    assert "INSERT INTO log" in row.evidence and "by hash" in row.remedy

    session.execute("DROP TABLE log")
    session.execute(partitioned("log", 32).replace("k int, v int", "k bigserial, v int"))
    session.execute("DROP INDEX log_v_idx; ALTER TABLE log ADD PRIMARY KEY (k)")
    session.execute("ALTER SEQUENCE log_k_seq CACHE 100")
    assert hottest(db, session, APPEND)[0] < before / 2


def test_a_hot_heap_page_goes_when_its_rows_are_spread(db, session):
    session.execute(PAGED)
    before, row = hottest(db, session, LOCK_ON_PAGE, "hot_heap_page")
    assert row.subject == "public.paged" and "its page 5" in row.evidence

    spread = LOCK_ON_PAGE.replace("'(5,' || :client_id + 1 || ')'", "'(' || :client_id || ',1)'")
    session.execute("INSERT INTO paged SELECT generate_series(1, 3000)")
    assert hottest(db, session, spread)[0] < before / 2


def test_a_hot_sequence_goes_with_a_cache(db, session):
    session.execute("CREATE SEQUENCE ticket")
    script = "SELECT count(md5(nextval('ticket')::text)) FROM generate_series(1, 5000);"
    before, row = hottest(db, session, script, "hot_sequence")
    session.execute(row.remedy_sql)
    assert hottest(db, session, script)[0] < before / 2


def test_a_held_pin_goes_when_the_cursor_is_closed(scene):
    observer = scene.observer
    observer.execute(f"{PAGED}; DELETE FROM paged WHERE id % 2 = 0")
    cursor = scene.idle("BEGIN", "DECLARE c CURSOR FOR TABLE paged", "MOVE 1 IN c")
    vacuum = scene.idle().send("VACUUM FREEZE paged")
    row = await_finding(observer, "held_pin")
    assert row.subject == "public.paged" and "its page 0" in row.evidence
    assert row.severity == "critical"
    holders = "SELECT pid FROM pglockext.locks WHERE relid = 'paged'::regclass"
    assert cursor.pid in observer.column(holders)
    cursor.execute("CLOSE c")
    vacuum.result()


def test_a_finding_about_the_fast_path_has_the_time_of_the_lock_manager(db, session):
    session.execute(partitioned("a"))
    with crowd(db, "SELECT count(*) FROM a WHERE v = 1;", "--protocol=prepared"):
        session.wait_for(
            "SELECT true FROM pglockext.advice WHERE relid = 'a'::regclass AND time_lost > 1000"
        )
    lost = """SELECT sum(wait_time) FROM pglockext.stat_waits
              WHERE relid = 'a'::regclass AND wait_event = 'LockManager'"""
    before, rows, after = session.value(lost), findings(session), session.value(lost)
    charged = [row.time_lost for row in rows if row.subject == "public.a" and row.time_lost]
    assert len(charged) == 1 and before - 0.01 <= charged[0] <= after + 0.01
