"""fastpath_fit(), against servers that have the size that it speaks of."""

import pytest

FIT = "SELECT * FROM pglockext.fastpath_fit(%s)"
SCHEMA = "".join(
    [
        "CREATE TABLE wide (id int PRIMARY KEY, v int);",
        "CREATE INDEX ON wide (v);" * 20,
        "CREATE TABLE ev (d int, who int) PARTITION BY LIST (d); CREATE INDEX ON ev (who);",
        *(f"CREATE TABLE ev_{n} PARTITION OF ev FOR VALUES IN ({n});" for n in range(40)),
        "CREATE TABLE hashed (k int NOT NULL) PARTITION BY HASH (k);",
        *(
            f"CREATE TABLE h{n} PARTITION OF hashed FOR VALUES WITH (MODULUS 24, REMAINDER {n});"
            for n in range(24)
        ),
        # Each table takes three OIDs, so these are 128 apart and share a group up to 2,048 slots.
        *(
            f"CREATE TABLE far{n} (); SELECT lo_create(0) FROM generate_series(1, 125);"
            for n in range(40)
        ),
    ]
)
STATEMENTS = [
    "SELECT * FROM wide WHERE id = 1",
    "SELECT * FROM ev WHERE who = 1",
    "SELECT * FROM hashed",
    " UNION ALL ".join(f"SELECT FROM far{n}" for n in range(40)),
    # A second mode on relations whose groups have filled up since the first.
    "SELECT FROM wide, ev; UPDATE wide SET v = 1 WHERE id = 1; DELETE FROM ev WHERE d = 1",
]


def really(observer, backend, statement):
    """Relations, and those of them in the shared table."""
    backend.execute(f"BEGIN; {statement}")
    row = observer.row(
        """SELECT count(DISTINCT relation) AS relations,
                  count(DISTINCT relation) FILTER (WHERE NOT fastpath) AS overflowed
           FROM pg_locks WHERE pid = %s AND locktype = 'relation'""",
        [backend.pid],
    )
    backend.execute("ROLLBACK")
    return row.relations, row.overflowed


def predictions(session, statement):
    return {row.max_locks_per_transaction: row for row in session.rows(FIT, [statement])}


@pytest.mark.postgres(min=18)
def test_the_prediction_is_exact_at_every_size(new_cluster):
    settings = {"autovacuum": False, "max_connections": 5, "max_worker_processes": 2}
    cluster = new_cluster(settings | {"max_wal_senders": 0, "max_prepared_transactions": 0})
    session = cluster.connect()
    session.execute(SCHEMA)
    predicted = {statement: predictions(session, statement) for statement in STATEMENTS}
    far = predicted[STATEMENTS[3]]
    assert [far[size].overflowed for size in (16, 2048, 4096, 8192)] == [24, 24, 8, 0]
    assert list(far) == [16 << n for n in range(11)]

    for size in far:
        cluster.restart({"max_locks_per_transaction": size})
        observer, backend = cluster.connect(), cluster.connect()
        for statement, by_size in predicted.items():
            fit = by_size[size]
            assert really(observer, backend, statement) == (fit.relations, fit.overflowed), fit
        assert observer.value("SELECT min(slots) FROM pglockext.fastpath_backends") == fit.slots


@pytest.mark.postgres(max=17)
def test_the_smallest_size_is_what_older_versions_do(session, connect):
    session.execute(SCHEMA)
    backend = connect()
    for statement in STATEMENTS:
        fit = predictions(session, statement)[16]
        assert really(session, backend, statement) == (fit.relations, fit.overflowed)


def test_unpruned_partitions_fit_at_256(new_cluster):
    # An automatic ANALYZE can draw OIDs, which would break the stride of the partitions.
    session = new_cluster({"autovacuum": False}).connect()
    session.execute(SCHEMA)
    fit = predictions(session, STATEMENTS[1])
    fitting = [fit[size].relations - fit[size].overflowed for size in (64, 128, 256)]
    assert fitting == [32, 64, fit[256].relations]
    assert fit[128].fullest_group > 16 >= fit[256].fullest_group

    relids = "SELECT array_agg(relid) FROM pglockext.explain_locks(%s)"
    by_relids = session.rows(FIT % f"({relids})", [STATEMENTS[1]])
    assert by_relids == list(fit.values())
