# However a member of the queue ends, the sleeper behind it goes on. Nothing here dissolves a queue,
# so a turn that is not passed makes the test time out.
# test_queue_specs.py demands the same output with key_lock, and with the queue off.
#
# The tester takes a sleeper for a running step. So the step after "take20" waits for it to fall
# asleep, and in the same breath does what must wake it.

setup
{
  CREATE TABLE acct (bank text, id numeric, bal int, PRIMARY KEY (bank, id)) PARTITION BY LIST (bank);
  CREATE TABLE acct_north PARTITION OF acct FOR VALUES IN ('north');
  CREATE TABLE acct_rest PARTITION OF acct DEFAULT;
  INSERT INTO acct VALUES ('south', 1.5, 100);

  CREATE FUNCTION pid_of(name text) RETURNS int LANGUAGE sql AS
    'SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND application_name = name';

  CREATE PROCEDURE await_sleeper() LANGUAGE plpgsql AS $$
  BEGIN
    WHILE NOT EXISTS (
      SELECT FROM pg_stat_activity WHERE pid = pid_of('second') AND wait_event_type =
        CASE current_setting('pglockext.row_queue') WHEN 'off' THEN 'Lock' ELSE 'Extension' END)
    LOOP
      PERFORM pg_sleep(0.001), pg_stat_clear_snapshot();
    END LOOP;
  END $$;
}
teardown { DROP TABLE acct; DROP ROUTINE pid_of, await_sleeper; }

session holder
setup { SET pglockext.row_queue = chain; BEGIN; SAVEPOINT s; UPDATE acct SET bal = bal + 1; }
step commit { CALL await_sleeper(); COMMIT; }
step rollback { CALL await_sleeper(); ROLLBACK; }
step undo { CALL await_sleeper(); ROLLBACK TO s; }
step delete { CALL await_sleeper(); DELETE FROM acct; COMMIT; }
step cancel_first { CALL await_sleeper(); SELECT pg_cancel_backend(pid_of('first')); }
step cancel_second { CALL await_sleeper(); SELECT pg_cancel_backend(pid_of('second')); }
step terminate_first { CALL await_sleeper(); SELECT pg_terminate_backend(pid_of('first'), 60000); }
step end { COMMIT; }
step show { SELECT * FROM acct; }

session first
setup { SET pglockext.row_queue = chain; SET application_name = first; }
step take10 { UPDATE acct SET bal = bal - 10; }
step take10_abort { BEGIN; UPDATE acct SET bal = bal - 10; ROLLBACK; }
step done1 { }

session second
setup
{
  SET pglockext.row_queue = chain;
  SET pglockext.row_queue_patience = '1h';
  SET deadlock_timeout = '24h';
  SET application_name = second;
}
step take20 { UPDATE acct SET bal = bal - 20; }
step done2 { }

# The holder ends.
permutation take10 take20(*, take10) commit done1 done2 show
permutation take10 take20(*, take10) rollback done1 done2 show
permutation take10 take20(*, take10) undo done1 done2 end show
permutation take10 take20(*, take10) delete done1 done2 show

# The one with the turn aborts, or is canceled.
permutation take10_abort take20(*, take10_abort) commit done1 done2 show
permutation take10(cancel_first) take20(*) cancel_first done1 end done2 show

# The sleeper is canceled.
permutation take10 take20(*, cancel_second) cancel_second done2 end done1 show

# The one with the turn dies. This must come last, since its session is gone.
# An older libpq prints the FATAL twice, hence the second expected file.
permutation take10(terminate_first) take20(*, take10) terminate_first end done2 show
