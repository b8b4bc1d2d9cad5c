-- explain_locks and fastpath_fit as they look in psql, and what they refuse.
SET search_path = public, pglockext;
CREATE TABLE acct (id int PRIMARY KEY, bal int);
CREATE TABLE entry (id int PRIMARY KEY, acct_id int);

SELECT seq, phase, mode, object, path, blocks
FROM explain_locks('UPDATE acct SET bal = 0 FROM entry WHERE acct.id = $1');

SELECT statement_no, mode, object, blocks
FROM explain_locks('ALTER TABLE entry ADD FOREIGN KEY (acct_id) REFERENCES acct NOT VALID;
                    SELECT pg_advisory_xact_lock(7)', run => true)
WHERE locktype IN ('relation', 'advisory') AND path = 'ineligible';

-- Twenty-four OIDs at a stride of four.
SELECT * FROM fastpath_fit(ARRAY(SELECT generate_series(20000, 20092, 4)::oid)) LIMIT 5;
SELECT * FROM fastpath_fit('{20000, 20000, NULL, 1262}'::oid[]) LIMIT 1;
SELECT * FROM fastpath_fit('{}'::oid[]) LIMIT 1;

-- What cannot be planned.
SELECT explain_locks('ALTER TABLE acct ADD x int');
SELECT explain_locks('SELECT * INTO copy FROM acct');
SELECT fastpath_fit('TRUNCATE acct');

-- What cannot be rolled back.
SELECT explain_locks('DELETE FROM acct; COMMIT; DELETE FROM entry', run => true);
SELECT explain_locks('BEGIN ISOLATION LEVEL SERIALIZABLE; TABLE acct', run => true);
SELECT explain_locks('DO $$BEGIN COMMIT; END$$', run => true);
SELECT explain_locks('VACUUM acct', run => true);
SELECT explain_locks('COPY acct FROM STDIN', run => true);

-- Mistakes are shown in the statement, not in the call.
SELECT explain_locks('TABLE acct; SELECT nope FROM entry');
SELECT explain_locks('SELEC 1');

-- Bad arguments.
SELECT explain_locks(NULL);
SELECT explain_locks(' -- nothing');
SELECT explain_locks('TABLE acct', lock_timeout => '0');
SELECT explain_locks('TABLE acct', lock_timeout => '-1s');
SELECT explain_locks('TABLE acct', lock_timeout => '1 year');
SELECT explain_locks('SELECT explain_locks(''TABLE acct'')', run => true);

DROP TABLE acct, entry;
