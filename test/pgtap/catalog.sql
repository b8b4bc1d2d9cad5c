-- Conventions that every object of the extension keeps.
SELECT plan(5);

CREATE TEMP VIEW our_views AS
SELECT oid, relname FROM pg_class WHERE relnamespace = 'pglockext'::regnamespace;
CREATE TEMP VIEW our_functions AS
SELECT * FROM pg_proc WHERE pronamespace = 'pglockext'::regnamespace;

SELECT is_empty($$SELECT relname FROM our_views WHERE obj_description(oid, 'pg_class') IS NULL$$,
    'every view has a comment');
SELECT is_empty($$SELECT relname, attname FROM our_views JOIN pg_attribute ON attrelid = oid
                  WHERE col_description(oid, attnum) IS NULL$$,
    'every column has a comment');
SELECT is_empty($$SELECT proname FROM our_functions WHERE obj_description(oid, 'pg_proc') IS NULL$$,
    'every function has a comment');
SELECT is_empty($$SELECT proname FROM our_functions WHERE prosecdef$$,
    'no function runs with its owner''s rights');
SELECT ok(has_schema_privilege('public', 'pglockext', 'USAGE'), 'anyone may use the schema');

SELECT * FROM finish();
