"""What a full history on disk holds, and what it costs to read it and to start with it."""

import os
import re
import shutil
import statistics
import time
import timeit
from pathlib import Path

import figures
from harness import ROOT, Cluster
from harness.system import give_to_server, run

SIZES = (64, 640)
FOLDER = "pglockext/pgsql_tmp_history"
WEEK = "now() - interval '7 days'"
NIGHT = "now() - interval '3 days 1 hour', now() - interval '3 days'"
READS = {
    "The last hour's timeline": "timeline()",
    "An hour's, three days ago": f"timeline({NIGHT})",
    "The week's, by the hour": f"timeline({WEEK}, now(), '1 hour')",
    "The week's, by the minute": f"timeline({WEEK})",
    "`compare` of two hours": "compare(now() - interval '1 hour', now())",
    "`incidents`": "incidents",
    "`wait_history`": "wait_history",
    "`deadlocks`": "deadlocks",
    "`advice`": "advice",
    "`report()`": "report()",
}
SERIES = {
    "The timeline by the second": "timeline_1s",
    "By 10 seconds": "timeline_10s",
    "By the minute": "timeline_1min",
    "By 10 minutes": "timeline_10min",
    "Waits": "waits",
    "Incidents": "incidents",
}


def start_up(cluster: Cluster) -> float:
    """Milliseconds, by the log's own time, since pg_ctl polls."""
    logged, start = len(cluster.log()), time.time()
    cluster.start()
    ready = cluster.wait_for_log(r"(?m)^([\d.]+) .*ready to accept", logged)
    cluster.stop()
    return (float(ready[1]) - start) * 1000


def start_ups(cluster: Cluster, folder: Path) -> dict[str, str]:
    """In turns, so that other work on the machine slows both alike."""
    aside, empty, full = cluster.folder / "aside", [], []
    for _ in range(7):
        full.append(start_up(cluster))
        folder.rename(aside)
        empty.append(start_up(cluster))
        shutil.rmtree(folder)
        aside.rename(folder)
    times = {"Start-up": full, "Start-up without the files": empty}
    return {name: f"{statistics.median(each):.0f} ms" for name, each in times.items()}


def kilobytes(pid: int, field: str) -> int:
    found = re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) if found else 0


def read(cluster: Cluster, source: str) -> str:
    with cluster.connect() as session:
        query = f"SELECT count(*) FROM pglockext.{source}"
        session.execute("TABLE pglockext.info")
        before = kilobytes(session.pid, "VmRSS")
        rows = session.value(query)
        took = statistics.median(timeit.repeat(lambda: session.execute(query), number=1, repeat=3))
        grown = (kilobytes(session.pid, "VmHWM") - before) / 1024
    return f"{took * 1000:,.0f} ms, {grown:.0f} MB" + (f", {rows:,} rows" if rows > 1 else "")


def reach(folder: Path, series: str) -> str:
    files = list(folder.glob(f"{series}.*.*.v1"))
    first = min(int(file.name.split(".")[2]) for file in files) / 1e6 + 946_684_800
    hours, size = (time.time() - first) / 3600, sum(file.stat().st_size for file in files) / 2**20
    return f"{hours:.1f} h, {size:.1f} MB"


def measure(megabytes: int) -> tuple[dict[str, str], str]:
    settings = {"pglockext.history_disk_size": f"{megabytes}MB", "log_line_prefix": "%n "}
    with Cluster(settings | {"fsync": True}) as cluster:
        folder, machine = cluster.data_dir / FOLDER, figures.machine(cluster)
        dbid = cluster.connect().value("SELECT oid FROM pg_database WHERE datname = 'postgres'")
        cluster.stop()
        example = ("run", "--quiet", "--release", "--package", "pglockext-archive", "--example")
        run("cargo", *example, "busy_week", folder, megabytes, dbid, cwd=ROOT)
        used = sum(give_to_server(file).stat().st_size for file in folder.iterdir())
        os.sync()
        results = {"On disk": f"{used / 2**20:.1f} MB"}
        results |= {name: reach(folder, series) for name, series in SERIES.items()}
        results |= start_ups(cluster, folder)
        session = cluster.start().connect()
        # A new writer checks the old files, some in each round. A reload starts a round.
        saved = "SELECT history_saved_at > %s, pg_reload_conf() FROM pglockext.info"
        for _ in range(12):
            session.wait_for(saved, [session.value("SELECT now()")])
        results |= {name: read(cluster, source) for name, source in READS.items()}
        writer = session.value("SELECT history_writer_pid FROM pglockext.info")
        results["The writer's private memory"] = f"{kilobytes(writer, 'RssAnon') / 1024:.1f} MB"
        # The synthetic load has 100 active sessions throughout.
        days = f"SELECT sum(wait_time) / 100 / 86400e3 FROM pglockext.timeline({WEEK})"
        results["Days that the week's timeline adds up to"] = f"{session.value(days):.2f}"
    return results, machine


def main() -> None:
    columns, machines = zip(*map(measure, SIZES), strict=True)
    rows = [[name, *(column[name] for column in columns)] for name in columns[0]]
    table = figures.table(["`history_disk_size`", *(f"{size} MB" for size in SIZES)], rows)
    figures.rewrite({"history-on-disk": f"{table}\n\n{machines[0]}"})


if __name__ == "__main__":
    main()
