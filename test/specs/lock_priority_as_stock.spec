# In every other way a low-priority request is an ordinary wait. And it does not yield where that
# could get another session a deadlock error.

setup
{
  CREATE TABLE acct (id int PRIMARY KEY, bal int);
  INSERT INTO acct VALUES (1, 100);
  CREATE TABLE other (id int);
  INSERT INTO other VALUES (1);
  CREATE FUNCTION until_yielding(wanted int) RETURNS void LANGUAGE plpgsql AS $$
  BEGIN
    WHILE (SELECT count(*) FROM pglockext.wait_chains WHERE yielding AND datname = current_database()) <> wanted
    LOOP PERFORM pg_sleep(0.002); END LOOP;
  END $$;
}
teardown { DROP TABLE IF EXISTS acct, other, fresh; DROP FUNCTION until_yielding; }

session reader
step hold { BEGIN; SELECT bal FROM acct; }
step hold_write { BEGIN; UPDATE acct SET bal = 1; }
step want_row { SET LOCAL deadlock_timeout = '10ms'; UPDATE other SET id = 3; }
step later
{
  DO $$ BEGIN
    WHILE NOT EXISTS (SELECT FROM pglockext.wait_chains WHERE depth > 1 AND wait_time > 100)
    LOOP PERFORM pg_sleep(0.01); END LOOP;
  END $$;
}
step release { COMMIT; }

session low
setup { SET pglockext.lock_priority = low; SET application_name = low; SET deadlock_timeout = '1h'; }
step begin { BEGIN; }
step lock_other { LOCK other IN SHARE MODE; }
step lock_share { LOCK acct IN SHARE MODE; }
step lock_weak { LOCK acct IN SHARE UPDATE EXCLUSIVE MODE; }
step take_row { UPDATE other SET id = 2; }
step create { CREATE TABLE fresh (id int PRIMARY KEY, note text); CREATE TEMP TABLE own () ON COMMIT DROP; }
step refer { ALTER TABLE fresh ADD FOREIGN KEY (id) REFERENCES acct; }
step alter { ALTER TABLE acct ADD note text; }
step time_out { SET LOCAL lock_timeout = '50ms'; ALTER TABLE acct ADD note text; }
step end { COMMIT; }

session traffic
setup { SET deadlock_timeout = '1h'; }
step yields { SELECT until_yielding(1); }
step read { SELECT bal FROM acct; }
step pass { BEGIN; SELECT bal FROM acct; }
step write { INSERT INTO acct VALUES (2, 200); }
step then_row { UPDATE other SET id = 4; }
step then_lock { LOCK acct IN SHARE UPDATE EXCLUSIVE MODE; }
step commit { COMMIT; }
step cancel
{
  SELECT pg_cancel_backend(pid) FROM pg_stat_activity
  WHERE datname = current_database() AND application_name = 'low';
}

# lock_timeout and a cancel end it, and leave the queue in order.
permutation hold begin time_out(*) end read release
permutation hold begin alter(cancel) yields cancel end read release

# A deadlock with one who was there before is found by the server, as ever.
permutation hold begin take_row alter(want_row) yields want_row(*) release end

# While it holds a lock that stops reads or writes, on this table or another, others queue behind it.
permutation hold begin lock_other alter read later release end
permutation hold begin lock_share alter read later release end

# Locks on tables that nobody else can see do not count.
permutation hold_write begin create refer yields write release end

# If one who passed meets a deadlock, over a row or over the table itself, the low request loses.
permutation hold begin take_row alter yields pass then_row(*, alter) commit release end
permutation hold begin lock_weak alter yields pass then_lock(*, alter) commit release end
