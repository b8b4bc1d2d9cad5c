-- The arithmetic of groups and counters, and the functions' arguments.
BEGIN;
SELECT plan(12);

SELECT is(pglockext.fastpath_group(16387, 16), 0, 'sixteen slots are one group');
SELECT is(pglockext.fastpath_group(16387, 64), 3, 'with four groups it is the remainder');
SELECT is(pglockext.fastpath_group(16387, 65), 7, 'the setting is rounded up to a power of two');
SELECT is(pglockext.fastpath_group(4294967295, 2147483647), (4294967295 * 49157 % 1024)::int,
          'the largest OID and setting do not overflow');
SELECT is(pglockext.fastpath_group('pg_database'::regclass), NULL, 'a shared catalog has no group');
SELECT is(pglockext.strong_counter('pg_database'::regclass), NULL, 'nor a counter');
SELECT is(pglockext.fastpath_group(NULL), NULL, 'no relation, no group');
SELECT is(pglockext.strong_counter(1259), pglockext.strong_counter(1259, oid),
          'a NULL database is this one')
FROM pg_database WHERE datname = current_database();

SELECT set_eq('SELECT relid FROM generate_series(0, 1023) c, pglockext.counter_relations(c)',
              'SELECT oid FROM pg_class WHERE NOT relisshared',
              'the counters divide the relations among them');
SELECT is_empty('SELECT * FROM pglockext.counter_relations(NULL)', 'no counter, no relations');

SELECT throws_ok('SELECT pglockext.counter_relations(1024)', '22023',
                 'invalid value for argument "counter": 1024');
SELECT throws_ok('SELECT pglockext.fastpath_group(1259, 9)', '22023',
                 'invalid value for argument "max_locks_per_transaction": 9');

SELECT * FROM finish();
ROLLBACK;
