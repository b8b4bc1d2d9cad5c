"""The SQL of the README and the guides runs, and their links lead somewhere.

Each ```sql block goes through psql, in a database of its own with the tables of scene.py and SETUP.
Words after "sql" ask for more: `scene=NAME` sets up one of SCENES, and the block must then end with
a query that gives a row; `min=18` skips older servers. A ```text block right after it is its output,
and must have the same columns.
"""

import re
from dataclasses import dataclass

import pytest
from scene import ALTER, READ, update

from harness import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"(?ms)^ *```sql\b(.*?)\n(.*?)^ *```\n(?:\n```text\n(.*?)^```)?")
SETUP = """
    CREATE TABLE events (id int, who int) PARTITION BY HASH (id);
    CREATE INDEX ON events (who);
    DO $$BEGIN FOR n IN 0..39 LOOP EXECUTE format(
        'CREATE TABLE events_%s PARTITION OF events FOR VALUES WITH (MODULUS 40, REMAINDER %1$s)', n);
    END LOOP; END$$;
    CREATE ROLE shop"""
ALL_EVENTS = "SELECT count(*) FROM events WHERE who = 1"


def no_extension(scene):
    scene.observer.execute("DROP EXTENSION pglockext; DROP SCHEMA pglockext")


def ddl_queue(scene):
    root = scene.idle("BEGIN", READ, "SELECT now()", application_name="billing")
    reads = [f"SELECT bal FROM acct WHERE id = {row}" for row in (1, 2, 3)]
    return root, [scene.waiter(statement) for statement in (ALTER, *reads)]


def past_incident(scene):
    root, waiters = ddl_queue(scene)
    scene.observer.wait_for("SELECT true FROM pglockext.advice WHERE finding = 'ddl_queue'")
    root.execute("COMMIT")
    for waiter in waiters:
        waiter.pending.result()
    scene.observer.wait_for("SELECT ended_at FROM pglockext.incidents")
    scene.observer.wait_for("SELECT bool_and(severity <> 'critical') FROM pglockext.advice")


def row_wait(scene):
    scene.idle("BEGIN", update(1))
    scene.waiter(update(1))


def tagged_blocker(scene):
    scene.idle("BEGIN", f"{update(1)} /*action:checkout,controller:carts*/")
    scene.idle(lock_timeout="1ms").error(update(1))
    scene.waiter(update(1))


def stuck_root(scene):
    scene.active("BEGIN", update(1))
    scene.waiter(update(1))


def prepared(scene):
    scene.idle("BEGIN", update(1), "PREPARE TRANSACTION 'order 7'")
    scene.waiter(update(1))


def concurrently(scene):
    scene.idle("BEGIN", update(1))
    scene.waiter("CREATE INDEX CONCURRENTLY ON acct (bal)")


def safe_snapshot(scene):
    scene.idle("BEGIN ISOLATION LEVEL SERIALIZABLE", update(1))
    reader = scene.idle("BEGIN ISOLATION LEVEL SERIALIZABLE READ ONLY DEFERRABLE")
    reader.send(READ)
    scene.wait_for_event(reader, "SafeSnapshot")


def advisory(scene):
    scene.idle("SELECT pg_advisory_lock(7)")
    scene.waiter("SELECT pg_advisory_lock(7)")


def cycle(scene):
    first = scene.idle("BEGIN", update(1))
    scene.waiter("BEGIN", update(2), update(1))
    scene.block(first, update(2))


def past_deadlock(scene):
    first = scene.idle("BEGIN", update(1), deadlock_timeout="1ms")
    scene.waiter("BEGIN", update(2), update(1))
    assert first.error(update(2)).sqlstate == "40P01"


def skipped_job(scene):
    scene.idle("BEGIN", update(1))
    scene.idle("SELECT FROM acct FOR UPDATE SKIP LOCKED")


def overtaken(scene):
    loser = scene.idle("BEGIN ISOLATION LEVEL REPEATABLE READ", READ)
    scene.idle(update(1), application_name="billing")
    assert loser.error(update(1)).sqlstate == "40001"


def overflow(scene):
    scene.idle(*[ALL_EVENTS] * 20, "BEGIN", ALL_EVENTS)


def collision(scene):
    """Locks a table that shares its strong-lock counter with another relation."""
    sharing = """SELECT count(*) > 1
                 FROM pglockext.counter_relations(pglockext.strong_counter('t'::regclass))"""
    scene.observer.execute("CREATE TABLE t ()")
    while not scene.observer.value(sharing):
        scene.observer.execute("DROP TABLE t; CREATE TABLE t ()")
    scene.idle("BEGIN; LOCK t")


SCENES = (no_extension, ddl_queue, past_incident, row_wait, prepared, concurrently, safe_snapshot)
SCENES += (stuck_root, advisory, cycle, past_deadlock, overflow, collision)
SCENES += (skipped_job, overtaken, tagged_blocker)


@dataclass(frozen=True)
class Block:
    sql: str
    output: str | None
    scene: str | None = None
    min: str = "0"


def blocks():
    for page in PAGES:
        text = page.read_text()
        for match in BLOCK.finditer(text):
            block = Block(match[2], match[3], **dict(it.split("=") for it in match[1].split()))
            line = text.count("\n", 0, match.start()) + 1
            marks = pytest.mark.postgres(min=int(block.min))
            yield pytest.param(block, id=f"{page.relative_to(ROOT)}:{line}", marks=marks)


def columns(output):
    """The names in psql's first table or record."""
    if output.startswith("-[ RECORD"):
        return re.findall(r"(?m)^(\w+) *\|", output.split("-[ RECORD")[1])
    return [name.strip() for name in output.partition("\n")[0].split("|")]


@pytest.mark.parametrize("block", list(blocks()))
def test_sql_runs(block, db, scene):
    scene.observer.execute(f"{SETUP}; SELECT pglockext.reset()")
    if block.scene:
        {each.__name__: each for each in SCENES}[block.scene](scene)
    printed = db.psql(block.sql + "\\echo :ROW_COUNT")
    print(printed)
    assert not block.scene or int(printed.split()[-1]) > 0
    assert not block.output or columns(printed) == columns(block.output)


def test_no_query_escapes_as_a_psql_transcript():
    assert [page.name for page in PAGES if re.search(r"(?m)^\w*=[#>] ", page.read_text())] == []


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
