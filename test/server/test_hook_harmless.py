"""The hook changes no error, shares no cache line, and stays out where it cannot be sure."""

import ctypes
import subprocess
from pathlib import Path

import psycopg
import pytest
from counting import by_lock, nonzero

from harness import wait_until

FAILING = [
    "INSERT INTO t VALUES (1)",
    "SELECT k, nothing FROM t",
    "SELECT fail()",
    "INSERT INTO t VALUES (2, -1)",
    "INSERT INTO child VALUES (7)",
    "DO $$BEGIN EXECUTE 'SELECT oops FROM t'; END$$",
    "SELECT 1 / (k - 1) FROM t",
    "ALTER TABLE t ADD CONSTRAINT big CHECK (k > 5)",
    "SET lock_timeout = 1; TABLE locked",
    "SET lock_timeout = 1; DO $$BEGIN UPDATE busy SET k = 2; END$$",
    "BEGIN; LOCK locked NOWAIT",
    "EXECUTE nothing",
]
SCHEMA = """
CREATE TABLE t (k int PRIMARY KEY, v int CHECK (v > 0)); INSERT INTO t VALUES (1);
CREATE TABLE child (k int REFERENCES t INITIALLY DEFERRED);
CREATE TABLE locked (); CREATE TABLE busy AS SELECT 1 k;
CREATE FUNCTION fail() RETURNS int LANGUAGE plpgsql AS $$BEGIN
  PERFORM FROM t;
  RAISE 'custom' USING ERRCODE = 'ZX123', HINT = 'h', DETAIL = 'd', COLUMN = 'c', DATATYPE = 'x';
END$$"""
HOOKED_VIEWS = ["stat_locks", "stat_backends", "stat_statements", "stat_relations", "info"]


def error_fields(cluster):
    cluster.connect().execute("BEGIN; LOCK locked; UPDATE busy SET k = 3")
    errors = [cluster.connect().error(statement).pgresult for statement in FAILING]
    return [{f.name: error.error_field(f) for f in psycopg.pq.DiagnosticField} for error in errors]


def test_errors_are_the_same_field_for_field(new_cluster):
    cluster = new_cluster(preload=[])
    cluster.psql(SCHEMA)
    stock = error_fields(cluster)
    assert any(error["CONSTRAINT_NAME"] for error in stock)
    for track in ("top", "all"):
        cluster.restart({"shared_preload_libraries": "pglockext", "pglockext.track": track})
        assert error_fields(cluster) == stock


def test_without_preload_the_error_names_the_fix(new_cluster):
    session = new_cluster(preload=[]).connect()
    session.execute("CREATE EXTENSION pglockext")
    for query in [
        *(f"TABLE pglockext.{view}" for view in HOOKED_VIEWS),
        "SELECT pglockext.reset()",
    ]:
        error = session.error(query)
        assert error.sqlstate == "55000"
        assert "Add pglockext to shared_preload_libraries" in error.diag.message_hint


@pytest.fixture
def unhooked(new_cluster, program):
    """A cluster in which another library has changed the table of local locks first."""
    cluster = new_cluster(start=False)
    library = cluster.folder / "rival.so"
    headers = subprocess.check_output(
        [cluster.installation.pg_config, "--includedir-server"], text=True
    )
    # conda-forge's headers ask for one that glibc no longer has.
    (cluster.folder / "xlocale.h").write_text("#include <locale.h>\n")
    includes = [f"-I{headers.strip()}", f"-I{cluster.folder}"]
    source = Path(__file__).with_name("rival_hook.c")
    subprocess.run(
        [program("cc"), "-shared", "-fPIC", *includes, "-o", library, source], check=True
    )
    cluster.configure({"shared_preload_libraries": f"{library},pglockext"})
    return cluster.start()


def test_the_hook_stays_out_of_a_table_that_is_not_as_expected(unhooked):
    session = unhooked.connect()

    own = session.row("SELECT * FROM pglockext.stat_backends WHERE pid = pg_backend_pid()")

    assert (own.hooked, own.acquired) == (False, None)
    assert session.value("SELECT unhooked_backends FROM pglockext.info") >= 1
    unhooked.wait_for_log(rf"\[{session.pid}\].*pglockext does not count .* callbacks")
    assert session.rows("TABLE pglockext.fastpath_backends")


def test_a_finished_wait_of_an_unhooked_process_is_no_emergency(unhooked):
    session, holder = unhooked.connect(), unhooked.connect()
    session.execute("CREATE TABLE t ()")
    holder.execute("BEGIN; LOCK t")
    read = unhooked.connect().send_blocked("TABLE t", session)
    severity = "SELECT severity = %s FROM pglockext.advice WHERE finding = 'idle_in_transaction'"
    session.wait_for(severity, ["critical"])
    holder.execute("COMMIT")
    read.result()
    session.wait_for("SELECT outcome IS NULL FROM pglockext.wait_history")
    session.wait_for(severity, ["warning"])


def test_the_startup_process_is_reported_as_unhooked(new_cluster):
    session = new_cluster().standby().connect()
    unhooked = session.column("SELECT backend_type FROM pglockext.stat_backends WHERE NOT hooked")
    assert unhooked == ["startup"]
    assert session.value("SELECT unhooked_backends FROM pglockext.info") == 1


@pytest.fixture
def shared_memory(new_cluster):
    """A cluster, and a function that copies our parts of its shared memory."""
    cluster = new_cluster(
        {"shared_memory_type": "sysv", "autovacuum": False, "shared_buffers": "16MB"}
        # Our workers write their own lines all the time.
        | {"max_worker_processes": 0}
    )
    libc = ctypes.CDLL(None, use_errno=True)
    libc.shmat.restype = ctypes.c_void_p
    segment = int((cluster.data_dir / "postmaster.pid").read_text().splitlines()[6].split()[1])
    read_only = 0o10000
    base = libc.shmat(segment, None, read_only)
    assert base != ctypes.c_void_p(-1).value
    ours = cluster.connect().rows("SELECT * FROM pg_shmem_allocations WHERE name LIKE 'pglockext%'")

    def copy():
        return {part.off: ctypes.string_at(base + part.off, part.size) for part in ours}

    yield cluster, copy
    libc.shmdt(ctypes.c_void_p(base))


def changed_lines(before, after):
    return {
        offset + at
        for offset, old in before.items()
        if old != (new := after[offset])
        for at in range(0, len(old), 128)
        if old[at : at + 128] != new[at : at + 128]
    }


def test_steady_backends_write_no_cache_line_in_common(shared_memory):
    cluster, copy = shared_memory
    cluster.psql("CREATE TABLE t (k int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 0);")
    cluster.psql("CREATE INDEX ON t (k);" * 80)
    sessions = [cluster.connect(), cluster.connect()]

    def copy_after(session):
        for _ in range(20):
            session.execute("SELECT v FROM t WHERE k = 1")
            session.execute(
                "BEGIN; UPDATE t SET v = v + 1; SELECT pg_advisory_xact_lock(1); COMMIT"
            )
        return copy()

    def write_apart():
        # Comparing is slow, so it comes after both have run.
        copies = [copy(), *map(copy_after, sessions)]
        first, second = map(changed_lines, copies, copies[1:])
        return first and second and first.isdisjoint(second)

    # They warm up first, and whoever misses the fast path notes the time once a second.
    wait_until(write_apart)


def test_shared_memory_is_about_50_mb(new_cluster):
    defaults = {"max_worker_processes": None, "max_prepared_transactions": None}
    cluster = new_cluster(defaults | {"max_connections": 100}, preload=[])
    # The segment's size, by another way than the names of our own allocations.
    size = "SELECT sum(allocated_size) FROM pg_shmem_allocations"
    without = cluster.connect().value(size)
    cluster.restart({"shared_preload_libraries": "pglockext"})
    assert 10e6 < cluster.connect().value(size) - without < 54e6


@pytest.mark.parametrize("catalog", ["pg_inherits", "pg_opclass"])
def test_a_name_waits_for_no_catalog(new_cluster, catalog):
    cluster = new_cluster({"pglockext.save": False, "autovacuum": False})
    cluster.psql(
        """CREATE TABLE whole (k int) PARTITION BY LIST (k);
           CREATE TABLE part PARTITION OF whole DEFAULT"""
    )
    cluster.restart()
    holder = cluster.connect()
    holder.execute("SELECT FROM pg_inherits, pg_opclass")
    worker = cluster.connect()
    worker.execute("SELECT 1")
    holder.execute(f"BEGIN; LOCK {catalog}")

    worker.send("BEGIN; LOCK ONLY part IN ACCESS SHARE MODE; COMMIT").result()

    holder.execute("COMMIT")
    worker.execute("TABLE part")
    named = "SELECT root_relation_name, acquired FROM pglockext.stat_relations WHERE relid = 'part'::regclass"
    assert holder.row(named) == {"root_relation_name": "public.whole", "acquired": 2}


def test_a_raised_deadlock_is_not_counted_as_one(session, connect):
    connect().execute("SELECT pg_advisory_lock(1)")
    block = """DO $$BEGIN
      IF NOT pg_try_advisory_lock(1) THEN RAISE deadlock_detected USING DETAIL = 'Process 1'; END IF;
    END$$"""
    with by_lock(session, "advisory", "ExclusiveLock") as counted:
        session.error(block)
        session.error(block)
    assert nonzero(counted) == {"nowait_failures": 2}
