"""A disk that fails, a crash in the middle of a write, and damaged files."""

import random
import subprocess
from pathlib import Path

import pytest
from on_disk import QUICK, Trouble, files, info, lock_time, records, wait_ids, wait_until_saved
from scene import has

FAILED = "pglockext could not write its history"


@pytest.fixture
def faulty(new_cluster, program):
    """A server, and a link whose target says how its history's disk fails."""
    cluster = new_cluster(QUICK | {"pglockext.history_size": 20}, start=False)
    library, fault, wrapper = (cluster.folder / name for name in ("disk.so", "fault", "postgres"))
    source = Path(__file__).with_name("failing_disk.c")
    subprocess.run([program("cc"), "-shared", "-fPIC", "-o", library, source], check=True)
    postgres = cluster.installation.program("postgres")
    wrapper.write_text(f'#!/bin/sh\nFAULT={fault} LD_PRELOAD={library} exec {postgres} "$@"\n')
    wrapper.chmod(0o755)
    return cluster.start(wrapper), fault


def stored_ids(cluster):
    return [record_id for file in files(cluster, "waits.*") for _, record_id in records(file)]


def test_a_full_a_read_only_and_a_slow_disk_stall_nobody(faulty):
    cluster, fault = faulty
    trouble = Trouble(cluster.database("postgres"))
    session, waits = trouble.observer, [trouble.wait().wait_id]
    failures = "SELECT history_write_failures > %s, pg_reload_conf() FROM pglockext.info"

    for kind, reason in [("full", "No space left"), ("read-only", "Read-only file system")]:
        wait_until_saved(session)
        logged, failed = len(cluster.log()), info(session).history_write_failures
        fault.symlink_to(kind)
        waits.append(trouble.wait().wait_id)
        session.wait_for(failures, [failed + 3])
        assert cluster.log()[logged:].count(FAILED) == 1 and reason in cluster.log()[logged:]
        assert wait_ids(session) == waits[::-1]
        fault.unlink()
        wait_until_saved(session)
        cluster.wait_for_log("pglockext writes its history again", logged)
        assert stored_ids(cluster) == waits

    fault.symlink_to("slow")
    waits.append(trouble.wait().wait_id)
    session.execute("SELECT pg_reload_conf()")
    cluster.wait_for_log("the disk hangs")
    waited = lock_time(session, trouble.since)
    assert trouble.wait(200).root_pid and lock_time(session, trouble.since) > waited
    trouble.timeouts(50)
    fault.unlink()
    wait_until_saved(session)

    # What memory could not hold meanwhile is counted.
    lost = info(session).history_unsaved_records
    assert lost >= 30 and len(stored_ids(cluster)) + lost == wait_ids(session)[0]
    has(info(session), history_damaged_records=0)


def test_a_kill_in_the_middle_of_a_write_loses_that_record_alone(faulty):
    cluster, fault = faulty
    trouble = Trouble(cluster.database("postgres"))
    kept, session = trouble.wait(), trouble.observer
    wait_until_saved(session)
    # The disk holds the writer until the test has seen the wait that it will tear.
    fault.symlink_to("slow")
    torn = trouble.wait()
    session.execute("SELECT pg_reload_conf()")
    cluster.wait_for_log("the disk hangs")
    (kill := fault.with_name("kill")).symlink_to("kill")
    kill.rename(fault)

    cluster.wait_for_log(r"(?s)history writer.*terminated by signal 9.*ready to accept")

    cluster.close_sessions()
    trouble = Trouble(cluster.database("postgres"), None)
    later = trouble.wait()
    assert later.wait_id > torn.wait_id
    cluster.restart()
    session = cluster.connect()
    assert wait_ids(session) == [later.wait_id, kept.wait_id]
    has(info(session), history_damaged_records=1)


def test_random_damage_loses_the_records_that_it_hits(new_cluster):
    cluster = new_cluster(QUICK)
    trouble = Trouble(cluster.database("postgres"))
    trouble.deadlock()
    trouble.timeouts(60)
    last = trouble.wait()
    cluster.stop()
    chance, intact, hits = random.Random(15), [], 0
    for file in files(cluster, "*.*.*.v1"):
        data = bytearray(file.read_bytes())
        for position, (place, record_id) in enumerate(records(file)):
            # Neighbors that both lose their magic number would count as one.
            if position % 2 == 0 and chance.random() < 0.6:
                data[chance.choice(place)] ^= 1 << chance.randrange(8)
                hits += 1
            elif file.name.startswith("waits."):
                intact.append(record_id)
        file.write_bytes(data)
    (ids,) = files(cluster, "ids.*")
    ids.write_bytes(chance.randbytes(ids.stat().st_size))

    trouble = Trouble(cluster.start().database("postgres"), None)

    session = trouble.observer
    assert 20 < len(intact) < 60 and wait_ids(session) == intact[::-1]
    session.wait_for("SELECT history_saved_at FROM pglockext.info")
    session.execute("SELECT pglockext.report(); SELECT pglockext.timeline()")
    has(info(session), history_damaged_records=hits + 1)
    assert cluster.log().count('damaged records in file "pglockext/pgsql_tmp_history/waits.') == 1
    assert trouble.wait().wait_id > last.wait_id
