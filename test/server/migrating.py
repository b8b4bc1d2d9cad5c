"""The tables and calls that the tests of check_migration() share."""

TABLES = """
    CREATE TYPE mood AS ENUM ('calm');
    CREATE DOMAIN positive AS int CHECK (VALUE > 0);
    CREATE DOMAIN code AS int;
    CREATE TABLE acct (id serial PRIMARY KEY, bal int, name varchar(20), seen timestamp, n int);
    CREATE INDEX acct_name ON acct (name);
    ALTER TABLE acct ADD CONSTRAINT solvent CHECK (bal >= 0) NOT VALID, ADD CHECK (n IS NOT NULL);
    CREATE TABLE entry (id int, acct_id int, kind code);
    CREATE UNIQUE INDEX entry_id ON entry (id);
    CREATE TABLE "Odd ""one"" too" ("a b" int, "select" int);
    CREATE TABLE ev (d int, who int) PARTITION BY RANGE (d);
    CREATE TABLE ev1 PARTITION OF ev FOR VALUES FROM (0) TO (5000);
    CREATE TABLE ev2 (LIKE ev);
    CREATE TABLE region (r text) PARTITION BY LIST (r);
    CREATE TABLE north (LIKE region);
    CREATE VIEW rich AS SELECT id FROM acct WHERE bal > 9;
    CREATE MATERIALIZED VIEW totals AS SELECT id, bal FROM acct;
    CREATE UNIQUE INDEX ON totals (id);
    CREATE FUNCTION noop() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END'
"""
ROWS = """
    INSERT INTO acct (bal, name, n) SELECT i, i, i FROM generate_series(1, 1000) i;
    INSERT INTO entry SELECT id, id, id FROM acct;
    INSERT INTO "Odd ""one"" too" SELECT id, id FROM acct;
    INSERT INTO ev SELECT id, id FROM acct;
    INSERT INTO ev2 SELECT id + 5000, id FROM acct;
    INSERT INTO north VALUES ('n');
    REFRESH MATERIALIZED VIEW totals;
    ANALYZE acct, entry
"""
CHECK = "SELECT * FROM pglockext.check_migration(%s, %s, %s)"
# The worst first.
VERDICTS = ("error", "unchecked", "long", "brief", "safe")


def check(session, script, autocommit=False, time_limit="1min"):
    return session.rows(CHECK, [script, autocommit, time_limit])


def worst(rows):
    return min((row.verdict for row in rows), key=VERDICTS.index)


def verdicts(rows):
    """Each statement's worst, in one string."""
    numbers = sorted({row.seq for row in rows})
    return " ".join(worst(row for row in rows if row.seq == seq) for seq in numbers)


def definitions(session):
    """What the catalogs say of the schema public."""
    return session.column(
        """WITH rel AS (SELECT * FROM pg_class WHERE relnamespace = 'public'::regnamespace)
           SELECT concat_ws(' ', relname, relkind, pg_get_expr(relpartbound, oid)) FROM rel
           UNION ALL
           SELECT concat_ws(' ', relname, attname, format_type(atttypid, atttypmod), attnotnull,
                            pg_get_expr(adbin, adrelid))
           FROM rel JOIN pg_attribute ON attrelid = rel.oid AND attnum > 0
           LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
           UNION ALL
           SELECT concat_ws(' ', pg_get_indexdef(indexrelid), indisvalid)
           FROM rel JOIN pg_index ON indrelid = rel.oid
           UNION ALL
           SELECT concat_ws(' ', relname, conname, pg_get_constraintdef(c.oid))
           FROM rel JOIN pg_constraint c ON conrelid = rel.oid
           ORDER BY 1"""
    )
