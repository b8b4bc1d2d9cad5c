# A low-priority request lets later ones pass, and gets its lock when the holders have gone.

setup
{
  CREATE TABLE acct (id int PRIMARY KEY, bal int);
  INSERT INTO acct VALUES (1, 100);
  CREATE MATERIALIZED VIEW total AS SELECT sum(bal) FROM acct;
  CREATE TABLE ev (d int) PARTITION BY LIST (d);
  CREATE TABLE ev1 PARTITION OF ev FOR VALUES IN (1);
  CREATE FUNCTION until_yielding(wanted int) RETURNS void LANGUAGE plpgsql AS $$
  BEGIN
    WHILE (SELECT count(*) FROM pglockext.wait_chains WHERE yielding AND datname = current_database()) <> wanted
    LOOP PERFORM pg_sleep(0.002); END LOOP;
  END $$;
}
teardown { DROP TABLE acct, ev CASCADE; DROP FUNCTION until_yielding; }

session reader
step hold { BEGIN; SELECT bal FROM acct, total, (SELECT count(*) FROM ev) AS counted; }
step hold_write { BEGIN; UPDATE acct SET bal = 1; }
step release { COMMIT; }

session low
setup { SET pglockext.lock_priority = low; }
step alter { ALTER TABLE acct ADD note text; }
step truncate { TRUNCATE acct; }
step refresh { REFRESH MATERIALIZED VIEW total; }
step lock { BEGIN; LOCK acct; COMMIT; }
step index { CREATE INDEX ON acct (bal); }
step alter_parent { ALTER TABLE ev ADD note text; }
step done { }

session low2
setup { SET pglockext.lock_priority = low; }
step alter2 { ALTER TABLE acct ADD more text; }
step done2 { }

session normal
step alter_normal { ALTER TABLE acct ADD other text; }
step done_normal { }

session traffic
step one_yields { SELECT until_yielding(1); }
step two_yield { SELECT until_yielding(2); }
step read { SELECT * FROM acct; }
step write { INSERT INTO acct VALUES (2, 200); }
step read_view { SELECT * FROM total; }
step write_parent { INSERT INTO ev VALUES (1); }
step seen { SELECT mode, granted FROM pg_locks WHERE relation = 'acct'::regclass ORDER BY mode; }

permutation hold alter one_yields read write seen release done read
permutation hold truncate one_yields write read release done read
permutation hold refresh one_yields write read_view release done read_view
permutation hold lock one_yields read release done
permutation hold_write index one_yields write release done
permutation hold alter_parent one_yields write_parent release done

# Several on one table are served in the order of their arrival.
permutation hold alter one_yields alter2(alter) two_yield read release done done2 read

# A request of normal priority for the same mode still makes a queue.
permutation hold alter one_yields alter_normal(alter) read(alter_normal) release done done_normal
