# NOWAIT, SKIP LOCKED, timeouts and cancels, on a row that has a queue.
# test_queue_specs.py demands the same output with key_lock, and with the queue off.

setup
{
  CREATE TABLE acct (id int PRIMARY KEY, bal int);
  INSERT INTO acct VALUES (1, 100), (2, 100);
}
teardown { DROP TABLE acct; }

session holder
setup { SET pglockext.row_queue = chain; BEGIN; UPDATE acct SET bal = bal + 1 WHERE id = 1; }
step cancel_first
{
  SELECT pg_cancel_backend(pid) FROM pg_stat_activity
  WHERE datname = current_database() AND application_name = 'first';
}
step commit { COMMIT; }
step show { SELECT * FROM acct ORDER BY id; }

session first
setup { SET pglockext.row_queue = chain; SET application_name = first; }
step take10 { UPDATE acct SET bal = bal - 10 WHERE id = 1; }
step done1 { }

# If one of these steps did enter the queue, it would stay there and the test would time out.
session hasty
setup
{
  SET pglockext.row_queue = chain;
  SET pglockext.row_queue_patience = '1h';
  SET deadlock_timeout = '24h';
}
step nowait { SELECT * FROM acct WHERE id = 1 FOR NO KEY UPDATE NOWAIT; }
step skip { SELECT * FROM acct ORDER BY id FOR NO KEY UPDATE SKIP LOCKED; }
step key_share { SELECT * FROM acct WHERE id = 1 FOR KEY SHARE; }
step other_row { UPDATE acct SET bal = 0 WHERE id = 2; }

session second
setup { SET pglockext.row_queue = chain; }
step lock_timeout { SET LOCAL lock_timeout = '20ms'; UPDATE acct SET bal = 0 WHERE id = 1; }
step statement_timeout { SET LOCAL statement_timeout = '20ms'; UPDATE acct SET bal = 0 WHERE id = 1; }
step take20 { UPDATE acct SET bal = bal - 20 WHERE id = 1; }
step done2 { }

permutation take10 nowait skip key_share other_row commit done1 show
permutation take10 lock_timeout(*) done2 commit done1 show
permutation take10 statement_timeout(*) done2 commit done1 show
permutation take10(cancel_first) take20 cancel_first done1 commit done2 show
