# explain_locks takes real locks: it queues like the statement itself, others queue behind it,
# and it lets go of them when it returns, although its caller's transaction stays open.

setup { CREATE TABLE acct (id int); }
teardown { DROP TABLE acct; }

session holder
step hold { BEGIN; SELECT count(*) FROM acct; }
step let_go { COMMIT; }

session explainer
setup { BEGIN; }
step try {
    SELECT mode, object, blocks
    FROM pglockext.explain_locks('ALTER TABLE acct ADD x int', true, '5min')
    WHERE relation_name = 'public.acct';
}
teardown { COMMIT; }

session reader
step read { SELECT * FROM acct; }

session observer
step strong {
    SELECT mode, granted, counter_value > 0 AS raised
    FROM pglockext.strong_locks WHERE relation_name = 'public.acct';
}

permutation hold try read(try) strong let_go strong
