"""The other tests rely on these helpers to notice what goes wrong."""

import os
import signal

import pytest

from harness import Cluster
from harness.system import CommandError


def test_a_sent_statement_gives_its_rows_once_unblocked(session, connect):
    holder, waiter = connect(), connect()
    holder.execute("SELECT pg_advisory_lock(1)")
    pending = waiter.send_blocked("SELECT 7 AS n FROM pg_advisory_lock(1)", session)
    assert not pending.done()
    holder.close()
    assert pending.result() == [{"n": 7}]
    assert waiter.value("SELECT 1; SELECT 2") == 2


@pytest.mark.parametrize(("how", "sqlstate"), [("cancel", "57014"), ("terminate", "57P01")])
def test_a_sent_statement_gives_its_error(session, connect, how, sqlstate):
    waiter = connect()
    session.execute("SELECT pg_advisory_lock(1)")
    pending = waiter.send_blocked("SELECT pg_advisory_lock(1)", session)
    session.execute(f"SELECT pg_{how}_backend({waiter.pid})")
    assert pending.error().sqlstate == sqlstate


def test_a_segmentation_fault_is_noticed():
    with Cluster(preload=[]) as cluster:
        cluster.crash()
        assert not cluster.crashes()
        os.kill(cluster.connect().pid, signal.SIGSEGV)
        cluster.wait_for_log("signal 11")
        assert cluster.crashes()


def test_a_failed_start_shows_the_log(new_cluster):
    with pytest.raises(CommandError, match="no_such_library"):
        new_cluster(preload=["no_such_library"])


def test_a_standby_replays_an_open_transaction(new_cluster):
    primary = new_cluster()
    standby = primary.standby()
    primary.psql("CREATE TABLE t ()")
    primary.connect().execute("BEGIN; LOCK t")
    primary.catch_up(standby)
    assert standby.connect().value("SELECT count(*) FROM pg_locks WHERE mode ~ 'AccessExcl'") == 1
