"""What the tests of advice share."""


def findings(session, name=None):
    """Those about the session's own database, or about none."""
    rows = session.rows(
        "SELECT * FROM pglockext.advice WHERE datname IS NULL OR datname = current_database()"
    )
    return [row for row in rows if name in (None, row.finding)]


def only(session, name):
    rows = findings(session, name)
    assert len(rows) == 1, findings(session)
    return rows[0]


def await_finding(session, name):
    session.wait_for("SELECT true FROM pglockext.advice WHERE finding = %s", [name])
    return only(session, name)


def reset(session):
    session.execute("SELECT pglockext.reset()")


def repeat(session, query, times=30):
    for _ in range(times):
        session.execute(query)


def counted(session, counter):
    """The sum of a counter over this database's own relations."""
    return session.value(
        f"""SELECT coalesce(sum({counter}), 0) FROM pglockext.stat_relations
            WHERE datname = current_database() AND relation_name LIKE 'public.%'"""
    )


def create_indexed(session, name, indexes):
    session.execute(f"CREATE TABLE {name} (id int PRIMARY KEY, used int, spare int)")
    session.execute(
        f"CREATE INDEX ON {name} (used);" + f"CREATE INDEX ON {name} (spare);" * (indexes - 1)
    )


def create_partitioned(session, partitions, name="ev"):
    session.execute(
        f"CREATE TABLE {name} (d int, who int) PARTITION BY LIST (d); CREATE INDEX ON {name} (who)"
    )
    partition = f"CREATE TABLE {name}_{{0}} PARTITION OF {name} FOR VALUES IN ({{0}})"
    session.execute(";".join(map(partition.format, range(partitions))))
