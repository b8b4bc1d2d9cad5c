"""Advice and the report for a span have what happened in it and nothing else, also after a restart."""

import json

import pytest
from on_disk import QUICK, SECRET, Trouble, now, wait_until_seconds_saved
from pages import in_chromium
from scene import ALTER, READ, update

from harness import Cluster

ADVICE = "SELECT * FROM pglockext.advice_between(%s, %s)"
REPORT = "SELECT pglockext.report(%s, %s, %s)"


@pytest.fixture(scope="module")
def night():
    """A quiet span, a DDL queue, and a hot row; then a restart. Gives the times between them."""
    with Cluster(QUICK) as cluster:
        db = cluster.create_database("shop")
        scene = Trouble(db)
        session, times = scene.observer, [scene.since, now(scene.observer)]
        root = scene.idle("BEGIN", f"{READ} /* {SECRET} */")
        waiters = [scene.waiter(ALTER), scene.waiter(READ), scene.waiter(READ)]
        session.wait_for("SELECT min(wait_time) > 2200 FROM pglockext.wait_chains")
        root.execute("COMMIT")
        for waiter in waiters:
            waiter.pending.result()
        session.wait_for("SELECT ended_at FROM pglockext.incidents")
        times.append(now(session))
        script = f"BEGIN;\n{update(1)};\nSELECT pg_sleep(0.005);\nEND;"
        db.pgbench("-n", "-c", 8, "-t", 30, script=script)
        times.append(now(session))
        assert "Sessions queued" in session.row(ADVICE, times[2:]).evidence
        wait_until_seconds_saved(session)
        session.execute("CREATE ROLE guest LOGIN")
        cluster.restart()
        yield cluster.database("shop"), times


def outage(session):
    """The DDL queue's row of incidents."""
    return session.row("SELECT * FROM pglockext.incidents WHERE queued_pid IS NOT NULL")


def test_each_span_has_its_own_advice(night):
    db, (start, queue, crowd, end) = night
    session = db.connect()
    assert session.column("SELECT finding FROM pglockext.advice") == ["ddl_queue"]
    assert session.rows(ADVICE, [start, queue]) == []
    [ddl] = session.rows(ADVICE, [queue, crowd])
    assert (ddl.finding, ddl.subject) == ("ddl_queue", "public.acct") and ALTER in ddl.evidence
    exact = "SELECT sum(wait_time) FROM pglockext.wait_history WHERE started_at < %s"
    assert ddl.time_lost == pytest.approx(session.value(exact, [crowd]), rel=0.15)
    began = outage(session).started_at
    [half] = session.rows(ADVICE, [queue, began + (ddl.last_seen - began) / 2])
    assert half.time_lost == pytest.approx(ddl.time_lost / 2, rel=0.25)
    [hot] = session.rows(ADVICE, [crowd, end])
    assert (hot.finding, hot.subject) == ("hot_rows", "public.acct")
    assert ALTER not in str(db.connect("guest").rows(ADVICE, [start, end]))


def test_the_report_of_a_span(night):
    db, (_, queue, crowd, end) = night
    session = db.connect()
    document = json.loads(session.value(REPORT, ["json", queue, crowd]))
    assert [it["finding"] for it in document["advice"]] == ["ddl_queue"]
    assert len(document["incidents"]) == 1 and len(document["wait_history"]) == 3
    assert "blockers" not in document and SECRET not in str(document)
    stacked = [it for it in document["sessions"] if it["wait_event"] == "relation"]
    assert max(it["sessions"] for it in stacked) == pytest.approx(3, rel=0.1)
    # The readers waited in the parser, before they had a query id.
    grown = {
        it["example_query"]: it["sessions"]
        for it in document["compare"]
        if it["wait_event"] == "relation"
    }
    exact = "SELECT sum(wait_time) / 1000 FROM pglockext.wait_history WHERE query = %s"
    waited = grown[READ] * (crowd - queue).total_seconds()
    assert waited == pytest.approx(session.value(exact, [READ]), rel=0.2)
    text = session.value(REPORT, ["text", crowd, end])
    assert "hot_rows" in text and "Lock:tuple" in text and ALTER not in text
    assert session.value("SELECT count(*) >= 3 FROM pglockext.wait_history")


def test_the_page_stacks_sessions_and_marks_incidents(night, program, tmp_path):
    db, (_, queue, _, end) = night
    page = in_chromium(program, tmp_path, db.connect().value(REPORT, ["html", queue, end]))
    assert list(page.sections)[:3] == ["sessions", "advice", "incidents"]
    assert "Lock:relation" in page.sections["sessions"] and "3 waiters" in page.sections["sessions"]
    bars = [it for tag, it in page.elements if tag == "rect"]
    for x in {it["x"] for it in bars}:
        stack = [[float(it[key][:-1]) for key in ("y", "height")] for it in bars if it["x"] == x]
        assert min(y for y, _ in stack) + sum(it for _, it in stack) == pytest.approx(100, abs=0.1)
    lasted = outage(db.connect())
    [mark] = [
        it for _, it in page.elements if f"behind pid {lasted.root_pid} " in it.get("title", "")
    ]
    width = float(mark["style"].split("width: ")[1][:-1])
    assert width == pytest.approx(
        100 * (lasted.ended_at - lasted.started_at) / (end - queue), abs=0.05
    )
    left = float(mark["style"].split("left: ")[1].split("%")[0])
    assert left == pytest.approx(100 * (lasted.started_at - queue) / (end - queue), abs=0.05)


@pytest.mark.parametrize("call", ["advice_between(", "report('text', "])
def test_odd_spans(night, call):
    session = night[0].connect()
    for span in ("now(), now()", "'0001-01-01', '3000-01-01'", "now() + '1 day', now() + '2 days'"):
        session.execute(f"SELECT pglockext.{call}{span})")
    for span in ("now(), now() - interval '1s'", "NULL, now()", "'-infinity', now()"):
        error = session.error(f"SELECT pglockext.{call}{span})")
        assert error.sqlstate in ("22023", "22004") and error.diag.message_hint
