# Whom blocking_timeout stops, and whom it leaves alone. The messages hold pids, so the steps catch
# the error. test_blocking_timeout.py has the cases that end a session.

setup
{
  CREATE TABLE acct (id int PRIMARY KEY, bal int);
  INSERT INTO acct VALUES (1, 100);
  CREATE PROCEDURE attempt(script text) LANGUAGE plpgsql AS $$
  BEGIN
    EXECUTE script;
  EXCEPTION WHEN query_canceled OR lock_not_available THEN
    RAISE NOTICE '%: %', SQLSTATE, SQLERRM;
  END $$;
}
teardown { DROP TABLE acct; DROP PROCEDURE attempt; }

session plain
step hold { BEGIN; SELECT bal FROM acct; }
step hold_row { BEGIN; UPDATE acct SET bal = 1; }
step close_gate { SELECT pg_advisory_lock(1); }
step open_gate { SELECT pg_advisory_unlock(1); }
step release { COMMIT; }

session limited
setup { SET pglockext.blocking_timeout = '20ms'; }
step only_log { SET pglockext.blocking_action = log; }
step lock_and_stay { CALL attempt('LOCK acct; SELECT pg_advisory_xact_lock(1)'); }
step write_and_stay { CALL attempt('UPDATE acct SET bal = 2; SELECT pg_advisory_xact_lock(1)'); }
step alter { CALL attempt('ALTER TABLE acct ADD note text'); }
step join_row { CALL attempt('UPDATE acct SET bal = bal + 10'); }
step done { RESET pglockext.blocking_action; }

session traffic
step read { SELECT bal FROM acct; }
step write { UPDATE acct SET bal = bal + 1 RETURNING bal; }
step give_up { CALL attempt('SET LOCAL lock_timeout = 200; UPDATE acct SET bal = 0'); }
step show { SELECT bal FROM acct; }

# As the holder of a table, as the holder of a row, and ahead in a queue.
permutation close_gate lock_and_stay read(*, lock_and_stay) show open_gate done
permutation close_gate write_and_stay write(*, write_and_stay) show open_gate done
permutation hold alter read(*, alter) show release done

# One who waits for a row is not the blocker of those behind it.
permutation hold_row join_row give_up(*) show release done show

# With blocking_action = log, nothing is stopped.
permutation only_log close_gate write_and_stay give_up(*) show open_gate done show
