"""timeline() and compare(), against the clock and the waits' exact times."""

from datetime import timedelta

import pytest
from on_disk import NORMALIZED, QUICK, Trouble, files, lock_time, now, wait_until_seconds_saved
from scene import has

TIMELINE = "SELECT * FROM pglockext.timeline(%s, %s, %s)"
COMPARE = "SELECT * FROM pglockext.compare(%s, %s)"
HIDDEN = "<insufficient privilege>"


@pytest.fixture
def trouble(db):
    return Trouble(db)


def of_locks(rows, wait):
    return [row for row in rows if (row.wait_event_type, row.dbid) == ("Lock", wait.dbid)]


def test_a_wait_has_its_time_statement_and_table_at_once_and_once(trouble):
    session, wait = trouble.observer, trouble.wait(1200)
    until = now(session)
    span = [trouble.since, until, until - trouble.since]

    (row,) = of_locks(session.rows(TIMELINE, span), wait)

    has(row, queryid=wait.queryid, relid=wait.relid, relation_name="public.acct")
    has(row, datname=wait.datname, wait_event="transactionid")
    has(row, bucket_start=trouble.since, bucket_end=until)
    assert row.wait_time == pytest.approx(wait.wait_time, rel=0.25)
    assert row.sessions == pytest.approx(row.wait_time / 1000 / span[2].total_seconds())

    wait_until_seconds_saved(session)
    seconds = of_locks(session.rows(TIMELINE, [*span[:2], "1s"]), wait)
    assert sum(it.wait_time for it in seconds) == pytest.approx(row.wait_time, rel=0.05)
    assert len(seconds) > 1
    assert all((it.bucket_start - trouble.since).microseconds == 0 for it in seconds)
    later = until + timedelta(milliseconds=100)
    assert of_locks(session.rows(TIMELINE, [later, now(session), "1s"]), wait) == []


def test_compare_puts_what_grew_first_and_what_shrank_last(trouble):
    session = trouble.observer
    session.execute("SELECT pg_sleep(0.8)")
    middle = now(session)
    wait = trouble.wait(800)
    until = now(session)

    rows = session.rows(COMPARE.replace(")", ", %s, %s)"), [middle, until, trouble.since, middle])

    has(rows[0], queryid=wait.queryid, relation_name="public.acct", wait_event="transactionid")
    assert rows[0].example_query.startswith(NORMALIZED[:32])
    expected = wait.wait_time / 1000 / (until - middle).total_seconds()
    assert rows[0].sessions - rows[0].baseline_sessions == pytest.approx(expected, abs=0.4)
    has(rows[-1], wait_event="PgSleep", example_query="SELECT pg_sleep($1)")

    def waits(*baseline):
        query = COMPARE.replace(")", ", %s::timestamptz, %s::timestamptz)")
        return of_locks(session.rows(query, [middle, until, *baseline]), wait)

    start = middle - (until - middle)
    assert waits(None, None) == waits(start, middle) == waits(start, None) == waits(None, middle)
    (same,) = waits(middle, None)
    assert same.sessions == same.baseline_sessions > 0


def test_only_a_role_and_monitors_see_its_statements(trouble, server):
    session, wait = trouble.observer, trouble.wait(200)
    session.execute("CREATE ROLE plain LOGIN; CREATE ROLE monitor LOGIN IN ROLE pg_read_all_stats")
    span = [trouble.since, now(session)]

    def seen(reader):
        (bucket,), (change,) = (
            of_locks(reader.rows(query, arguments), wait)
            for query, arguments in [(TIMELINE, [*span, "1h"]), (COMPARE, span)]
        )
        assert (bucket.queryid, bucket.relation_name) == (change.queryid, change.relation_name)
        return change.queryid, change.example_query.split(" SET")[0], change.relation_name

    assert seen(trouble.connect("monitor")) == (wait.queryid, "UPDATE acct", "public.acct")
    assert seen(trouble.connect("plain")) == (None, HIDDEN, "public.acct")
    assert seen(server.connect("plain")) == (None, HIDDEN, None)


def test_bad_arguments_are_named(session):
    hour = "now() - interval '1h', now()"
    for call, sqlstate, words in [
        ("timeline(now(), now() - interval '1s')", "22023", '"until"'),
        ("timeline(bucket => '0')", "22023", '"bucket": 00:00:00'),
        ("timeline(bucket => '-1 min')", "22023", '"bucket": -00:01:00'),
        ("timeline(bucket => '1 month')", "22023", '"bucket": 1 mon'),
        ("timeline(now() - interval '2 days', now(), '1s')", "22023", "172800 buckets"),
        ("timeline('4000-01-01 BC', '290000-01-01', '1 us')", "22023", "buckets"),
        ("timeline(NULL)", "22004", '"since"'),
        ("timeline(until => NULL)", "22004", '"until"'),
        ("timeline(bucket => NULL)", "22004", '"bucket"'),
        ("timeline('-infinity')", "22023", '"since": -infinity'),
        ("timeline(until => 'infinity')", "22023", '"until": infinity'),
        ("compare(NULL, now())", "22004", '"since"'),
        ("compare(now(), now() - interval '1s')", "22023", '"until"'),
        (f"compare({hour}, '-infinity')", "22023", '"baseline_since"'),
        (f"compare({hour}, now(), now())", "22023", '"baseline_until"'),
        (f"compare({hour}, now(), now() - interval '1s')", "22023", '"baseline_until"'),
    ]:
        error = session.error(f"SELECT * FROM pglockext.{call}")
        assert (error.sqlstate, words in error.diag.message_primary) == (sqlstate, True), call
        assert error.diag.message_hint, call
    for call in [
        "timeline(now(), now())",
        "timeline('290000-01-01', '290000-01-02')",
        "timeline('4000-01-01 BC', '4000-01-02 BC')",
        "compare(now(), now())",
        "compare('290000-01-01', '290001-01-01')",
    ]:
        assert session.rows(f"SELECT * FROM pglockext.{call}") == [], call
    session.rows("SELECT * FROM pglockext.compare('4000-01-01 BC', '290000-01-01')")


def test_without_a_disk_memory_answers_until_a_reset(new_cluster):
    cluster = new_cluster(QUICK | {"pglockext.history_disk_size": 0})
    trouble = Trouble(cluster.database("postgres"))
    session, wait = trouble.observer, trouble.wait(1200)

    assert lock_time(session, trouble.since) == pytest.approx(wait.wait_time, rel=0.3)
    session.execute("SELECT pglockext.reset('history')")
    assert lock_time(session, trouble.since) == 0
    cluster.stop()
    assert files(cluster) == []
