"""Every way out of a row's queue, and whom it must never hold up."""

import itertools
import time

import pytest
from queue_line import BUMP, QUEUED, Line

from harness import wait_until


@pytest.mark.parametrize("position", range(4), ids=["turn", "first", "middle", "last"])
@pytest.mark.parametrize(("signal", "sqlstate"), [("cancel", "57014"), ("terminate", "57P01")])
def test_any_member_can_be_canceled_or_terminated(line, position, signal, sqlstate):
    holder = line.hold()
    members = [line.block(), line.queue(), line.queue(), line.queue()]
    victim = members.pop(position)
    line.observer.execute(f"SELECT pg_{signal}_backend({victim.pid})")
    assert victim.pending.error().sqlstate == sqlstate
    line.observer.wait_until_blocked(members[0])
    members.append(line.queue())
    holder.execute("COMMIT")
    line.finish(*members)
    assert line.value() == 5


ENDINGS = {
    "rollback": lambda owner: owner.execute("ROLLBACK"),
    "savepoint": lambda owner: owner.execute("ROLLBACK TO s"),
    "error": lambda owner: owner.error("SELECT 1 / 0"),
    "disconnect": lambda owner: owner.close(),
}


@pytest.mark.parametrize("end", ENDINGS.values(), ids=ENDINGS)
def test_the_turn_is_passed_when_its_update_is_undone(line, end):
    holder = line.hold()
    owner = line.block(f"BEGIN; SAVEPOINT s; SAVEPOINT inner_one; {BUMP}")
    others = line.queue(), line.queue()
    holder.execute("COMMIT")
    line.finish(owner)
    end(owner)
    line.finish(*others)
    assert line.value() == 3


def test_only_a_savepoint_around_the_update_gives_up_the_turn(session, connect):
    line = Line(session, connect, "key_lock")
    holder = line.hold()
    owner = line.block(f"BEGIN; SAVEPOINT s; SAVEPOINT released; {BUMP}; RELEASE released")
    sleeper = line.queue()
    holder.execute("COMMIT")
    line.finish(owner)
    owner.execute(f"SAVEPOINT later; {BUMP}; ROLLBACK TO later")
    last = line.queue()
    assert line.is_queued(sleeper)
    owner.execute("ROLLBACK TO s")
    line.finish(sleeper, last)


def test_a_caught_cancel_leaves_the_queue(line):
    caught = f"DO $$ BEGIN {BUMP}; EXCEPTION WHEN query_canceled THEN NULL; END $$"
    holder, first = line.hold(), line.block()
    catcher, last = line.queue(f"BEGIN; {caught}"), line.queue()
    line.observer.execute(f"SELECT pg_cancel_backend({catcher.pid})")
    line.finish(catcher)
    holder.execute("COMMIT")
    line.finish(first, last)
    assert line.value() == 3


def test_a_prepared_transaction_keeps_the_row_but_not_the_turn(line):
    holder, owner = line.hold(), line.block(f"BEGIN; {BUMP}")
    second, third = line.queue(), line.queue()
    holder.execute("COMMIT")
    line.finish(owner)
    owner.execute("PREPARE TRANSACTION 'queued'")
    line.observer.wait_for("SELECT pg_blocking_pids(%s) = '{0}'", [second.pid])
    assert line.is_queued(third)
    owner.execute("COMMIT PREPARED 'queued'")
    line.finish(second, third)
    assert line.value() == 4


def test_nobody_keeps_the_turn_for_a_deleted_row(line):
    holder = line.hold("DELETE FROM t WHERE k = 1")
    members = line.block(f"BEGIN; {BUMP}"), line.queue(f"BEGIN; {BUMP}"), line.queue()
    holder.execute("COMMIT")
    line.finish(*members)


@pytest.mark.parametrize(
    "lock",
    [
        BUMP,
        "SELECT 1 FROM t WHERE k = 1 FOR UPDATE",
        "SELECT 1 FROM t WHERE k = 1 FOR SHARE",
        "SAVEPOINT s; SELECT 1 FROM t WHERE k = 1 FOR NO KEY UPDATE",
        "SELECT 1 FROM t WHERE k = 1 FOR KEY SHARE; SAVEPOINT s; "
        "SELECT 1 FROM t WHERE k = 1 FOR SHARE",
    ],
    ids=["update", "for_update", "for_share", "subtransaction", "multixact"],
)
def test_the_holder_never_queues_behind_its_waiters(chain, lock):
    holder = chain.hold(lock)
    members = chain.block(), chain.queue()
    holder.send(f"{BUMP}; COMMIT").result()
    chain.finish(*members)


def test_updates_queue_among_foreign_key_locks_but_not_behind_a_delete(chain):
    chain.observer.execute("CREATE TABLE child (k int REFERENCES t)")
    insert = "BEGIN; INSERT INTO child VALUES (1)"
    referrers = [chain.member() for _ in range(3)]
    for referrer in referrers:
        referrer.execute(insert)
    chain.block("DELETE FROM t WHERE k = 1")
    referrers[0].send(BUMP).result()
    chain.block(f"{BUMP}; COMMIT", referrers[1])
    chain.queue(f"{BUMP}; COMMIT", referrers[2])
    referrers[0].execute("COMMIT")
    chain.finish(*referrers[1:])
    assert chain.value() == 3


def test_a_transaction_may_take_more_turns_than_it_can_keep(session, connect):
    line = Line(session, connect, "key_lock")
    keys = range(1, 21)
    holders = [line.hold(f"UPDATE t SET v = 1 WHERE k = {k}") for k in keys]
    greedy = line.member()
    greedy.execute("BEGIN")
    for k, holder in zip(keys, holders, strict=True):
        line.block(f"UPDATE t SET v = v + 1 WHERE k = {k}", greedy)
        holder.execute("COMMIT")
        line.finish(greedy)
    greedy.execute("COMMIT")
    # A turn that was left behind would put these to sleep.
    holders[0].execute("BEGIN; UPDATE t SET v = v + 1")
    for k, member in zip(keys[1:], holders[1:], strict=True):
        line.block(f"UPDATE t SET v = v + 1 WHERE k = {k}", member)


def test_a_stuck_row_dissolves_its_queue(line):
    holder = line.hold()
    members = [line.block(), line.queue(), line.queue()]
    members.append(line.block(member=line.member(**{"pglockext.row_queue_patience": "5ms"})))
    line.observer.wait_until_blocked(*members)
    holder.execute("COMMIT")
    line.finish(*members)
    assert line.value() == 5


def test_lock_timeout_ends_a_wait_that_began_in_the_queue(line):
    line.hold()
    line.block()
    sleeper = line.queue()
    error = line.member(lock_timeout="50ms").send(BUMP).error()
    assert error.diag.message_primary == "canceling statement due to lock timeout"
    assert line.is_queued(sleeper)


def test_a_deadlock_through_a_queued_backend_is_found(line):
    holder, first = line.hold(), line.block()
    victim = line.member(deadlock_timeout="20ms")
    victim.execute("BEGIN; UPDATE t SET v = 1 WHERE k = 2")
    line.block("UPDATE t SET v = 1 WHERE k = 2; COMMIT", holder)
    assert victim.send(BUMP).error().sqlstate == "40P01"
    line.finish(holder, first)


GATE = """
    CREATE FUNCTION gate() RETURNS bool LANGUAGE sql AS
        'SELECT pg_advisory_xact_lock_shared(1) IS NOT NULL';
    ALTER TABLE t ADD CHECK (log <> 'slow' OR gate());
    SELECT pg_advisory_lock(1)"""


def test_a_newcomer_does_not_overtake_a_turn_that_is_overdue(line):
    """The one with the turn is held up before it reaches the row, which meanwhile is free."""
    line.observer.execute(GATE)
    holder = line.hold()
    slow = line.block("UPDATE t SET log = 'slow' WHERE k = 1")
    holder.execute("COMMIT")
    overdue = "SELECT clock_timestamp() - waitstart > '5ms' FROM pg_locks WHERE NOT granted"
    line.observer.wait_for(overdue)
    newcomer = line.queue("UPDATE t SET log = log || ' first' WHERE k = 1")
    line.member().send("UPDATE t SET v = 1 WHERE k = 2").result()
    line.observer.execute("SELECT pg_advisory_unlock(1)")
    line.finish(slow, newcomer)
    assert line.observer.value("SELECT log FROM t WHERE k = 1") == "slow first"


def test_the_turn_moves_on_by_one_when_outsiders_win_the_row(line):
    """The one with the turn is held up before it reaches the row, and so is the next."""
    line.observer.execute(GATE)
    slow = "UPDATE t SET log = 'slow' WHERE k = 1"
    watcher, last = line.member(**{"pglockext.row_queue_patience": "5s"}), line.member()
    outsider = line.member(**{"pglockext.row_queue": "off"})
    holder, first = line.hold(), line.block(slow)
    line.queue(slow, watcher)
    line.queue(member=last)
    holder.execute("COMMIT")
    outsider.execute(f"BEGIN; {BUMP}")
    line.observer.wait_until_blocked(watcher)
    assert line.is_queued(last)
    outsider.execute("COMMIT")
    line.observer.execute("SELECT pg_advisory_unlock(1)")
    line.finish(first, watcher, last)


@pytest.mark.parametrize("lock", [BUMP, f"SAVEPOINT s; {BUMP}"], ids=["top", "subtransaction"])
def test_a_slow_commit_does_not_dissolve_the_queue(server, chain, lock):
    holder, first = chain.hold(lock), chain.block()
    observer = chain.observer
    state = "SELECT wait_event = 'SyncRep' FROM pg_stat_activity WHERE pid = %s"
    server.demand_absent_standby()
    commit = holder.send("COMMIT")
    observer.wait_for(state, [holder.pid])
    sleeper = chain.queue(member=chain.member(**{"pglockext.row_queue_patience": "1ms"}))
    age = "SELECT clock_timestamp() - query_start > '100ms' FROM pg_stat_activity WHERE pid = %s"
    observer.wait_for(age, [sleeper.pid])
    observer.wait_for(QUEUED, [sleeper.pid])
    server.reload({"synchronous_standby_names": None})
    commit.result()
    chain.finish(first, sleeper)


def test_the_turn_moves_on_slowly_into_a_crowd(chain):
    """A frozen outsider keeps the tuple's lock, while another one wins the row again and again."""
    frozen, winner = (chain.member(**{"pglockext.row_queue": "off"}) for _ in range(2))
    watcher = chain.member(**{"pglockext.row_queue_patience": "200ms"})
    holder = chain.hold()
    chain.block(member=frozen)
    first, moves = chain.block(), [time.monotonic()]

    def has_left():
        winner.execute(BUMP)
        moves.append(time.monotonic())
        return not chain.is_queued(watcher)

    with chain.observer.freezing(frozen):
        watcher.pending = watcher.send(BUMP)
        wait_until(lambda: chain.is_queued(watcher) or stalled(moves), "a place in the queue")
        holder.execute("COMMIT")
        wait_until(has_left, "the watcher's turn")
        assert time.monotonic() - moves[0] > 8 * 0.2 or stalled(moves)
    chain.finish(frozen, first, watcher)


def test_a_holder_that_gets_ahead_in_another_queue_dissolves_nothing(chain):
    other = "UPDATE t SET v = v + 1 WHERE k = 2"
    ahead = [chain.hold(other), chain.block(f"BEGIN; {other}")]
    ahead += [chain.queue(f"BEGIN; {other}") for _ in range(8)]
    holder = chain.queue(other, chain.hold())
    first, sleeper = chain.block(), chain.member(**{"pglockext.row_queue_patience": "200ms"})
    moves = [time.monotonic()]
    sleeper.pending = sleeper.send(BUMP)
    wait_until(lambda: chain.is_queued(sleeper) or stalled(moves), "a place in the queue")
    for member, following in itertools.pairwise(ahead):
        moves.append(time.monotonic())
        member.execute("SELECT pg_sleep(0.05); COMMIT")
        following.pending.result()
        assert following is ahead[-1] or chain.is_queued(sleeper) or stalled(moves)
    chain.observer.wait_until_blocked(holder, sleeper)
    ahead[-1].execute("COMMIT")
    chain.finish(holder)
    holder.execute("COMMIT")
    chain.finish(first, sleeper)


def stalled(moves):
    """On a machine that holds the test up for half of a patience, a queue is right to dissolve."""
    return any(b - a > 0.1 for a, b in itertools.pairwise([*moves, time.monotonic()]))
