"""`explain_errors`. The oracle for all but the added detail is the same error with the setting off."""

import re

import psycopg
import pytest
from conflicts import TABLE, overtaken, true_skew, update
from pooler import pipelined

ON = {"pglockext.explain_errors": True, "lock_timeout": "20ms"}
HOLDER = 'Process {} (application "billing", idle in transaction)'


@pytest.fixture(autouse=True)
def table(session):
    session.execute(TABLE)


@pytest.fixture
def holder(connect):
    return connect(application_name="billing")


def fields(error):
    diag = error.diag
    # Each attempt makes a row version of its own.
    context = re.sub(r"\d+", "", diag.context or "")
    return error.sqlstate, diag.message_primary, diag.message_hint, context, diag.source_line


def detail(session, statement):
    return session.error(statement).diag.message_detail


def test_timeouts_and_nowait_name_the_holder_and_change_nothing_else(holder, connect):
    session = connect()
    session.execute("CREATE TABLE child () INHERITS (t)")
    cases = [
        ("LOCK t", "TABLE t", "holds AccessExclusiveLock on relation public.t"),
        ("TABLE t", "BEGIN; LOCK t NOWAIT", "holds AccessShareLock on relation public.t"),
        ("TABLE child", "BEGIN; LOCK t NOWAIT", "holds AccessShareLock on relation public.child"),
        (update(1), update(1), "holds row (0,1) of public.t"),
        (update(2), "SELECT FROM t FOR UPDATE NOWAIT", "holds row (0,2) of public.t"),
        (
            "INSERT INTO t VALUES (0)",
            "INSERT INTO t VALUES (0)",
            "holds unique key of public.t_pkey",
        ),
        (
            "SELECT pg_advisory_xact_lock(42)",
            "SELECT pg_advisory_lock(42)",
            "holds ExclusiveLock on advisory key 42",
        ),
    ]
    for held, statement, words in cases:
        holder.execute(f"BEGIN; {held}")
        stock, explained = (
            connect(lock_timeout="20ms").error(statement),
            connect(settings=ON).error(statement),
        )
        assert fields(explained) == fields(stock) and stock.diag.message_detail is None
        assert explained.diag.message_detail == f"{HOLDER.format(holder.pid)} {words}."
        holder.execute("ROLLBACK")


def test_a_queue_is_followed_to_its_root(session, holder, connect):
    holder.execute("BEGIN; TABLE t")
    connect().execute("BEGIN; TABLE t; PREPARE TRANSACTION 'reader'")
    xid = session.value("SELECT transaction FROM pg_prepared_xacts")
    assert detail(connect(settings=ON), "TRUNCATE t") == (
        f"Prepared transaction {xid} holds AccessShareLock on relation public.t, as does 1 other."
    )
    session.execute("ROLLBACK PREPARED 'reader'")
    ddl = connect()
    ddl.send_blocked("TRUNCATE t", session)
    assert detail(connect(settings=ON), "TABLE t") == (
        f"Process {ddl.pid} (active) is ahead in the queue for relation public.t. "
        f"It waits behind p{HOLDER.format(holder.pid)[1:]}."
    )


def test_a_wait_in_the_row_queue_is_explained(connect):
    queued = {"pglockext.row_queue": "key_lock"}
    first = connect(settings=queued)
    first.execute(f"BEGIN; {update(1)}")
    said = detail(connect(settings=ON | queued), update(1))
    assert said.startswith(f"Process {first.pid} ") and "row (0,1) of public.t" in said


def test_a_serialization_failure_keeps_the_servers_detail(session, holder, connect):
    for stage, words in [
        (overtaken, "Row ({row}) of public.t was written by {other}."),
        (true_skew, "The conflict is with {other} on public.t, over a tuple lock."),
    ]:
        stock = stage(holder, connect())
        row = session.value("SELECT ctid FROM t WHERE id = 1").strip("()")
        explained = stage(holder, connect(settings=ON))
        xid = session.value("SELECT xmin FROM t WHERE id = 1")
        other = f'process {holder.pid} (application "billing", transaction {xid})'
        parts = [stock.diag.message_detail, words.format(row=row, other=other)]
        assert fields(explained) == fields(stock)
        assert explained.diag.message_detail == " ".join(filter(None, parts))


def test_other_reports_with_the_sqlstate_are_left_alone(holder, connect):
    holder.execute("BEGIN; LOCK t; SELECT pg_advisory_lock(1)")
    session, details = connect(settings=ON), []
    raising = "DO $$BEGIN PERFORM pg_try_advisory_lock(1); RAISE lock_not_available; END$$"
    session.add_notice_handler(lambda notice: details.append(notice.message_detail))
    session.execute("VACUUM (SKIP_LOCKED) t")
    assert (detail(session, raising), details) == (None, [None])


def test_another_role_learns_only_what_pg_stat_activity_shows_it(session, holder, connect):
    session.execute("CREATE ROLE alice LOGIN; GRANT ALL ON t TO alice")
    holder.execute("BEGIN; LOCK t /* secret */")
    assert detail(connect("alice", ON), "TABLE t") == (
        f'Process {holder.pid} (application "billing") holds AccessExclusiveLock on relation public.t.'
    )


@pytest.mark.parametrize(("encoding", "shown"), [("UTF8", "a?%s?ж?"), ("LATIN1", "a?%s???")])
def test_any_name_stays_on_one_line_and_reaches_the_client(session, connect, encoding, shown):
    name = '"a\n%s\rж\u2028"'
    session.execute(f"CREATE TABLE {name} (); CREATE VIEW v AS TABLE {name}")
    holder = connect(application_name='x"%n')
    holder.execute(f"BEGIN; LOCK {name}")
    error = connect(settings=ON, client_encoding=encoding).error("TABLE v")
    assert error.sqlstate == "55P03"
    assert error.diag.message_detail.endswith(f'on relation public."{shown}".')
    assert r'(application "x\"%n",' in error.diag.message_detail


def test_behind_a_pooler(db, session, pooler):
    for name, value in ON.items():
        session.execute(f"ALTER DATABASE {db.name} SET {name} = '{value}'")
    [(pid,)] = pipelined(pooler.connect("billing"), "BEGIN", update(1), "SELECT pg_backend_pid()")
    expected = f"{HOLDER.format(pid)} holds row (0,1) of public.t."
    with pytest.raises(psycopg.errors.LockNotAvailable) as caught:
        pipelined(pooler.connect(), update(2), update(1), update(3))
    assert caught.value.diag.message_detail == expected
    assert f"DETAIL:  {expected}\n" in pooler.run("psql", "-Xc", update(1), check=False).stderr
