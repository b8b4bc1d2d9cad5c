"""Files that a release has written stay readable, and those of a later one stay as they are."""

import json
import os
import shutil
import sys
import zlib
from datetime import UTC, datetime, timedelta
from pathlib import Path

from on_disk import HEAD, LOCKING, QUICK, RUNS, Trouble, files, folder, history, records, secret_run
from scene import has

from harness import ROOT, Cluster, wait_until
from harness.system import give_to_server

SAMPLE = ROOT / "crates/archive/fixtures/v1"


def shown(session):
    """What the sample's files say, but for the times of their records, which the test moves."""
    rows = history(session) | {"load_runs": session.rows(RUNS)}
    rows["failures"] = session.rows("TABLE pglockext.serialization_failures")
    rows["compare"] = session.rows(
        """SELECT queryid, datname, relation_name, wait_event, example_query, sum(t.wait_time)
           FROM pglockext.timeline() t JOIN pglockext.compare(now() - interval '1h', now())
                USING (userid, queryid, datname, relation_name, wait_event)
           WHERE datname = 'shop' GROUP BY 1, 2, 3, 4, 5 ORDER BY 1, 2, 3, 4"""
    )

    def plain(value):
        return str(value.astimezone(UTC) if isinstance(value, datetime) else value)

    return json.loads(json.dumps(rows, default=plain), parse_float=lambda it: round(float(it), 3))


def test_the_sample_of_format_1_reads_as_when_it_was_written(new_cluster):
    cluster = new_cluster()
    cluster.stop()
    shutil.rmtree(folder(cluster))
    give_to_server(Path(shutil.copytree(SAMPLE, folder(cluster))))
    # Moved to half an hour ago, so that the sample never expires.
    target = datetime.now(UTC) - datetime(2000, 1, 1, tzinfo=UTC) - timedelta(minutes=30)
    shift = int(target.total_seconds() * 1e6) - int(files(cluster, "waits.*")[0].name.split(".")[1])
    shift -= shift % 600_000_000
    for file in files(cluster, "*.*.*.v1"):
        data = bytearray(file.read_bytes())
        for place, _ in records(file):
            *head, start, end, weight = HEAD.unpack_from(data, place.start)
            HEAD.pack_into(data, place.start, *head, start + shift, end + shift, weight)
            checksum = zlib.crc32(data[place.start + 8 : place.stop])
            data[place.start + 4 : place.start + 8] = checksum.to_bytes(4, "little")
        series, created, first, version = file.name.split(".")
        file.unlink()
        name = f"{series}.{int(created) + shift}.{int(first) + shift}.{version}"
        file.with_name(name).write_bytes(data)
    newer = folder(cluster) / "waits.1.1.v2"
    newer.write_text("of a later release")
    os.utime(newer, (0, 0))

    session = cluster.start().connect()

    expected = json.loads(SAMPLE.with_suffix(".json").read_text())
    for name, rows in shown(session).items():
        assert len(rows) == len(expected[name]) > 0
        for row, known in zip(rows, expected[name], strict=True):
            has(row, **known)
    cluster.wait_for_log(r'leaves file ".*/waits\.1\.1\.v2" untouched: its format is newer')
    session.execute("SELECT pglockext.reset()")
    cluster.reload({"pglockext.history_disk_size": 0})
    wait_until(lambda: files(cluster) == [newer], "all other files to go")
    assert newer.read_text() == "of a later release"


def record_sample(cluster, target):
    """Writes the sample for a new version of the format: run this file with its folder."""
    cluster.create_database("shop")
    trouble = Trouble(cluster.database("shop"))
    trouble.deadlock()
    late = trouble.idle("BEGIN ISOLATION LEVEL REPEATABLE READ", "TABLE acct")
    trouble.wait(500)
    assert late.error(LOCKING).sqlstate == "40001"
    secret_run(trouble.observer)
    wait_until(lambda: files(cluster, "timeline_10s.*"), "a second tier")
    cluster.restart()
    target.with_suffix(".json").write_text(json.dumps(shown(cluster.connect()), indent=1) + "\n")
    cluster.stop()
    # Its ids file would name another cluster.
    shutil.copytree(folder(cluster), target, ignore=shutil.ignore_patterns("ids.*"))


if __name__ == "__main__":
    with Cluster(QUICK) as own:
        record_sample(own, Path(sys.argv[1]))
