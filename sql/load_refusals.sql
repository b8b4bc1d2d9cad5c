-- A load generator refuses bad arguments before it creates anything.
SET search_path = pglockext;
SELECT coalesce(max(run_id), 0) AS latest FROM load_runs \gset

-- The common arguments
SELECT state FROM load_indexes(clients => 0);
SELECT state FROM load_indexes(clients => 10001);
SELECT state FROM load_indexes(clients => NULL);
SELECT state FROM load_indexes(duration => '-1s');
SELECT state FROM load_indexes(duration => '1 year');
SELECT state FROM load_indexes(wait => NULL);
SELECT state FROM load_indexes(settings => '[1]');
SELECT state FROM load_indexes(settings => '{"work_mem": null}');
SELECT state FROM load_indexes(settings => '{"no_such_setting": 1}');
SELECT state FROM load_indexes(settings => '{"enable_seqscan": "maybe"}');
SELECT state FROM load_indexes(settings => '{"shared_buffers": "1GB"}');

-- Each generator's own
SELECT state FROM load_indexes(indexes => -1);
SELECT state FROM load_partitions(partitions => 0);
SELECT state FROM load_partitions(query => 'sum');
SELECT state FROM load_starjoin(dimensions => 101);
SELECT state FROM load_strong_locks(collide => NULL);
SELECT state FROM load_hot_rows(rows => 0);
SELECT state FROM load_hot_rows(update_percent => 101);
SELECT state FROM load_hot_rows(zipf => 'NaN');
SELECT state FROM load_hot_rows(think_time => '-0.5ms');
SELECT state FROM load_ddl_queue(hold_time => '0');
SELECT state FROM load_ddl_queue(clients => 1);
SELECT state FROM load_deadlocks(cycle => 1);
SELECT state FROM load_deadlocks(cycle => 5);
SELECT state FROM load_frozenid(tables => 50001);
SELECT state FROM load_ssi(isolation => 'snapshot');

-- Scripts
SELECT state FROM load_script(NULL);
SELECT state FROM load_script('-- nothing');
SELECT state FROM load_script(E'SELECT 1;\n\\shell ls');
SELECT state FROM load_script(E'SELECT 1;\n\n\\set n random(1)');
SELECT state FROM load_script('SELECT :missing');
SELECT state FROM load_script('SELECT :n', variables => '{"n": [1]}');

-- Runs that do not exist
SELECT load_cancel(0);
CALL load_wait(-1);

SELECT count(*) AS new_runs FROM load_runs WHERE run_id > :latest;
SELECT count(*) AS databases FROM pg_database WHERE datname LIKE 'pglockext\_load%';

-- The pad is unset by default.
SHOW pglockext.malloc_top_pad;
SET pglockext.malloc_top_pad = '64MB';
SHOW pglockext.malloc_top_pad;
RESET pglockext.malloc_top_pad;
