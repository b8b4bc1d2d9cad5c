# The row queue adds no deadlock, and hides none.
# test_queue_specs.py demands the same output with key_lock, and with the queue off.

setup
{
  CREATE TABLE acct (id int PRIMARY KEY, bal int);
  INSERT INTO acct VALUES (1, 100), (2, 100);
}
teardown { DROP TABLE acct; }

session holder
setup { SET pglockext.row_queue = chain; SET deadlock_timeout = '1h'; BEGIN; }
step share { SELECT id FROM acct WHERE id = 1 FOR SHARE; }
step upsert { INSERT INTO acct VALUES (1, 0) ON CONFLICT (id) DO UPDATE SET bal = 200; }
step lock { SELECT id FROM acct WHERE id = 1 FOR UPDATE; }
step add { UPDATE acct SET bal = bal + 1 WHERE id = 1; }
step add_other { UPDATE acct SET bal = bal + 1 WHERE id = 2; }
step commit { COMMIT; }
step show { SELECT * FROM acct ORDER BY id; }

session first
setup { SET pglockext.row_queue = chain; SET deadlock_timeout = '1h'; }
step take10 { UPDATE acct SET bal = bal - 10 WHERE id = 1; }
step done1 { }

session second
setup { SET pglockext.row_queue = chain; SET deadlock_timeout = '10ms'; }
step take_other { BEGIN; UPDATE acct SET bal = bal - 20 WHERE id = 2; }
step take20 { UPDATE acct SET bal = bal - 20 WHERE id = 1; }
step rollback2 { ROLLBACK; }
step done2 { }

# The holder got the row without a turn, and updates it while another has the turn and waits for
# it. With a real lock on the key, that would be a deadlock.
permutation share take10 take20(take10) add commit done1 done2 show
permutation upsert take10 take20(take10) add commit done1 done2 show
permutation lock take10 take20(take10) add commit done1 done2 show

# A real deadlock, closed by a session that arrives in the queue.
permutation add take_other take10 add_other(take20) take20(*) rollback2 commit done1 show
