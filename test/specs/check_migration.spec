# A check waits for its lock with low priority, so readers and writers pass it. It gives the lock
# back when it returns, although its caller's transaction stays open.

setup { CREATE TABLE acct (id int); }
teardown { DROP TABLE acct; }

session holder
step hold { BEGIN; SELECT count(*) FROM acct; }
step let_go { COMMIT; }

session checker
setup { BEGIN; }
step check
{
  SELECT relation_name, mode, verdict
  FROM pglockext.check_migration('ALTER TABLE acct ADD x int', time_limit => '5min');
}
teardown { COMMIT; }

session traffic
step yields
{
  DO $$ BEGIN
    WHILE NOT EXISTS (SELECT FROM pglockext.wait_chains WHERE yielding AND datname = current_database())
    LOOP PERFORM pg_sleep(0.002); END LOOP;
  END $$;
}
step write { INSERT INTO acct VALUES (1) RETURNING *; }

permutation hold check yields write let_go write
