"""The exporter's queries, the alert rules and the dashboard's queries, through the real programs."""

import http.client
import json
import re
import subprocess
from contextlib import contextmanager
from functools import partial
from urllib.parse import urlencode

import pytest
from on_disk import Trouble, now

from harness import ROOT, TIMEOUT, wait_until
from harness.system import clean_environment, run

QUERIES = ROOT / "monitoring/queries.yaml"
ALERTS = ROOT / "monitoring/alerts.yaml"
DASHBOARD = ROOT / "monitoring/dashboard.json"
MANUAL = ROOT / "docs/monitoring.md"


@pytest.fixture(params=["prometheus-postgres-exporter", "prometheus-postgres-exporter-trixie"])
def exporter(request, program, tmp_path):
    """Runs an exporter for a database on a free loopback port, and yields a function that scrapes."""

    @contextmanager
    def start(database):
        log = tmp_path / "exporter.log"
        source = f"host={database.cluster.socket_dir} dbname={database.name} user=watcher sslmode=disable"
        command = [
            program(request.param),
            "--web.listen-address=127.0.0.1:0",
            f"--extend.query-path={QUERIES}",
        ]
        if " version 0.11." in (shown := run(command[0], "--version")).stdout + shown.stderr:
            command += re.search(r"`(--disable-default-metrics .*)`", MANUAL.read_text())[1].split()
        else:
            command += re.search(r"queries\.yaml (--.*)", MANUAL.read_text())[1].split()
        environment = clean_environment() | {"DATA_SOURCE_NAME": source}
        with (
            log.open("w") as output,
            subprocess.Popen(command, env=environment, stderr=output) as process,
        ):
            try:
                yield partial(scrape, port_in(log))
                assert "level=error" not in log.read_text().lower()
            finally:
                process.terminate()
                print(log.read_text())

    return start


def port_in(log):
    listening = r'Listening on" address=127\.0\.0\.1:([1-9]\d*)'
    return int(wait_until(lambda: re.search(listening, log.read_text()), f"a port in {log}")[1])


def get(port, path):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=TIMEOUT)
    connection.request("GET", path)
    page = connection.getresponse().read().decode()
    connection.close()
    return page


def scrape(port):
    page = get(port, "/metrics")
    assert "\npg_exporter_last_scrape_error 0\n" in page
    return "".join(re.findall(r"^(?:# \w+ )?pglockext_.*\n", page, re.M))


def samples(page):
    """By series, without the label that names the server."""
    lines = (line.rsplit(" ", 1) for line in page.splitlines() if not line.startswith("#"))
    bare = {re.sub(r',?server="[^"]*"', "", series): float(value) for series, value in lines}
    return {series.replace("{,", "{").removesuffix("{}"): value for series, value in bare.items()}


def test_a_primary_and_its_standby_are_scraped(new_cluster, exporter, program):
    primary = new_cluster()
    admin = primary.connect()
    admin.execute("CREATE ROLE watcher LOGIN IN ROLE pg_monitor; CREATE TABLE t (k int)")
    standby = primary.standby()
    holder = primary.connect()
    holder.execute("BEGIN; LOCK t")
    primary.catch_up(standby)

    for cluster, kind in [(primary, "idle_in_transaction"), (standby, "recovery")]:
        observer = cluster.connect()
        for _ in range(2):
            cluster.connect(lock_timeout="5ms").error("TABLE t")
        cluster.connect().send_blocked("TABLE t", observer)
        if cluster is primary:
            observer.wait_for("SELECT true FROM pglockext.advice")
        observer.wait_for("SELECT sampler_pid FROM pglockext.info")
        with exporter(cluster.database("postgres")) as scrape_now:
            page = scrape_now()
        run(program("promtool"), "check", "metrics", input=page)
        got = samples(page)
        assert got["pglockext_waiting"] == 1
        assert got[f'pglockext_blockers_waiters{{kind="{kind}"}}'] == 1
        assert got['pglockext_locks_timeouts_total{locktype="relation"}'] == 2
        assert got['pglockext_locks_deadlocks_total{locktype="tuple"}'] == 0
        assert got['pglockext_table_waits_total{datname="postgres",relation="public.t"}'] == 2
        assert got['pglockext_wait_duration_seconds_bucket{le="0.001"}'] == 0
        assert got['pglockext_wait_duration_seconds_bucket{le="100"}'] == 2
        assert got["pglockext_wait_duration_seconds_count"] == 2
        assert got['pglockext_fastpath_locks_total{path="fastpath"}'] > 0
        assert got["pglockext_collector_sampler_up"] == 1
        if cluster is primary:
            alerted_on = set(re.findall(r"pglockext_\w+", ALERTS.read_text()))
            assert alerted_on <= {series.split("{")[0] for series in got}


def test_many_tables_make_few_series(db, session, connect, exporter):
    session.execute("SELECT pglockext.reset(); CREATE ROLE watcher LOGIN IN ROLE pg_monitor")
    tables = [f'"t ""{number}\\"' for number in range(30)]
    session.execute(";".join(f"CREATE TABLE {table} ()" for table in tables))
    session.execute(f"BEGIN; LOCK {', '.join(tables)}")
    waiter = connect(lock_timeout="1ms")
    for table in tables:
        waiter.error(f"TABLE {table}")
    with exporter(db) as scrape_now:
        series = [
            name for name in samples(scrape_now()) if name.startswith("pglockext_table_waits")
        ]
    assert 10 <= len(series) <= 20


def test_alerts_fire_when_they_should(program):
    run(program("promtool"), "check", "rules", ALERTS)
    tests = ROOT / "test/prometheus/alerts_test.yaml"
    run(program("promtool"), "test", "rules", tests)
    assert set(re.findall(r"alert: (\w+)", ALERTS.read_text())) == set(
        re.findall(r"alertname: (\w+)", tests.read_text())
    )


@contextmanager
def prometheus(program, folder, target):
    """Scrapes the target, and yields a function that gives a query's series."""
    job = {"job_name": "db", "scrape_interval": "500ms", "static_configs": [{"targets": [target]}]}
    (folder / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
    command = [program("prometheus"), "--web.listen-address=127.0.0.1:0"]
    command += [f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={folder}/data"]
    log = folder / "prometheus.log"
    with log.open("w") as output, subprocess.Popen(command, stderr=output) as process:
        try:
            wait_until(lambda: "ready to receive" in log.read_text(), "Prometheus")
            ask = partial(get, port_in(log))
            yield lambda it: json.loads(ask(f"/api/v1/query?{urlencode({'query': it})}"))["data"][
                "result"
            ]
        finally:
            process.terminate()


@pytest.mark.parametrize("exporter", ["prometheus-postgres-exporter-trixie"], indirect=True)
def test_each_query_of_the_dashboard_has_data(db, exporter, program, tmp_path):
    """Grafana's variables and macros are filled in here, as its manual says that it does."""
    trouble = Trouble(db)
    trouble.observer.execute("CREATE ROLE watcher LOGIN IN ROLE pg_monitor")
    trouble.wait()
    trouble.pile_up(700)
    watcher = db.connect("watcher")
    with exporter(db) as scrape_now:
        instance = f"127.0.0.1:{scrape_now.args[0]}"
        with prometheus(program, tmp_path, instance) as series:
            for panel in json.loads(DASHBOARD.read_text())["panels"]:
                values = {"$instance": instance, "$__rate_interval": "1m", "$__interval_ms": "2000"}
                values["$__timeFrom()"] = f"'{trouble.since.isoformat()}'"
                values["$__timeTo()"] = f"'{now(watcher).isoformat()}'"
                for target in panel["targets"]:
                    query = target.get("expr") or target["rawSql"]
                    for name, value in values.items():
                        query = query.replace(name, value)
                    ask = partial(series if "expr" in target else watcher.rows, query)
                    first = wait_until(lambda ask=ask: ask() or None, panel["title"])[0]
                    labels = re.findall(r"{{(\w+)}}", target.get("legendFormat", ""))
                    assert set(labels) <= set(first.get("metric", {}) if labels else ())
                    assert target.get("format") != "time_series" or list(first)[:2] == [
                        "time",
                        "metric",
                    ]
