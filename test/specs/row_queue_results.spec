# The row queue changes no result. "holder" has the row, "first" has the turn, and "second" arrives
# in the queue. test_queue_specs.py demands the same output with key_lock, and with the queue off.

setup
{
  CREATE TABLE acct (id int PRIMARY KEY, bal int) PARTITION BY RANGE (id);
  CREATE TABLE acct_low PARTITION OF acct FOR VALUES FROM (0) TO (10);
  CREATE TABLE acct_high PARTITION OF acct DEFAULT;
  INSERT INTO acct VALUES (1, 100), (2, 100);
}
teardown { DROP TABLE acct; }

session holder
setup { SET pglockext.row_queue = chain; BEGIN; }
step add { UPDATE acct SET bal = bal + 1 WHERE id = 1; }
step empty { UPDATE acct SET bal = 0 WHERE id = 1; }
step delete { DELETE FROM acct WHERE id = 1; }
step reinsert { INSERT INTO acct VALUES (1, 500); }
step rekey { UPDATE acct SET id = 3 WHERE id = 1; }
step move { UPDATE acct SET id = 11 WHERE id = 1; }
step savepoint { SAVEPOINT s; }
step undo { ROLLBACK TO s; }
step commit { COMMIT; }
step rollback { ROLLBACK; }
step commit_prepared { COMMIT PREPARED 'row_queue'; }
step rollback_prepared { ROLLBACK PREPARED 'row_queue'; }
step show { SELECT * FROM acct ORDER BY id; }

session first
setup { SET pglockext.row_queue = chain; }
step take10 { UPDATE acct SET bal = bal - 10 WHERE id = 1 AND bal > 0; }
step lock1 { SELECT id FROM acct WHERE id = 1 AND bal > 0 FOR UPDATE; }
step begin1 { BEGIN; }
step prepare1 { PREPARE TRANSACTION 'row_queue'; }
step done1 { }

session second
setup { SET pglockext.row_queue = chain; }
step take20 { UPDATE acct SET bal = bal - 20 WHERE id = 1 AND bal > 0; }
step lock2 { SELECT * FROM acct WHERE id = 1 AND bal > 0 FOR UPDATE; }
step delete2 { DELETE FROM acct WHERE id = 1 RETURNING *; }
step give_up { SET LOCAL lock_timeout = '20ms'; UPDATE acct SET bal = 0 WHERE id = 1; }
step repeatable { SET default_transaction_isolation = 'repeatable read'; }
step done2 { RESET default_transaction_isolation; }

# Commit and abort.
permutation add take10 take20(take10) commit done1 done2 show
permutation add take10 take20(take10) rollback done1 done2 show

# The condition is checked again on the new version, which is what FOR UPDATE and DELETE return.
permutation empty take10 take20(take10) commit done1 done2 show
permutation add lock1 lock2(lock1) commit done1 done2 show
permutation add lock1 delete2(lock1) commit done1 done2 show

# The statement keeps its snapshot: a new row with the same key is another row.
permutation delete reinsert take10 take20(take10) commit done1 done2 show
permutation rekey take10 take20(take10) commit done1 done2 show

# Errors that waiters get without the queue.
permutation move take10 take20(take10) commit done1 done2 show
permutation repeatable add lock1 take20(lock1) commit done1 done2 show

# A savepoint frees the row before the transaction ends.
permutation savepoint add take10 take20(take10) undo done1 done2 commit show

# Two-phase commit by the one with the turn. The tester cannot see a wait for a prepared
# transaction, so lock_timeout has to show that the row stays locked.
permutation add begin1 take10 commit prepare1 give_up(*) done2 commit_prepared take20 show
permutation add begin1 take10 commit prepare1 give_up(*) done2 rollback_prepared take20 show
