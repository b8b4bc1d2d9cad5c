-- Each renamed function hands its owner and its privileges to its successor, and goes.
DO $$
DECLARE
    retired regprocedure;
    successor regprocedure;
    dependents text;
    this_database CONSTANT oid := (SELECT oid FROM pg_database WHERE datname = current_database());
BEGIN
    FOR retired, successor IN VALUES
        @successions@
    LOOP
        EXECUTE format('ALTER ROUTINE %s OWNER TO %s', successor,
                       (SELECT proowner::regrole FROM pg_proc WHERE oid = retired));

        -- A GRANT in this script would count as the extension's own, and pg_dump would omit it.
        UPDATE pg_proc SET proacl = (SELECT proacl FROM pg_proc WHERE oid = retired)
        WHERE oid = successor;
        DELETE FROM pg_shdepend
        WHERE (dbid, classid, objid, deptype) = (this_database, 'pg_proc'::regclass, successor, 'a');
        INSERT INTO pg_shdepend (dbid, classid, objid, objsubid, refclassid, refobjid, deptype)
        SELECT dbid, classid, successor, objsubid, refclassid, refobjid, deptype FROM pg_shdepend
        WHERE (dbid, classid, objid, deptype) = (this_database, 'pg_proc'::regclass, retired, 'a');

        EXECUTE format('ALTER EXTENSION pglockext DROP ROUTINE %s', retired);
        BEGIN
            EXECUTE format('DROP ROUTINE %s', retired);
        EXCEPTION WHEN dependent_objects_still_exist THEN
            -- A user's view calls it. Outside the extension, it is dumped along with that view.
            GET STACKED DIAGNOSTICS dependents = PG_EXCEPTION_DETAIL;
            EXECUTE format('ALTER ROUTINE %s DEPENDS ON EXTENSION pglockext', retired);
            RAISE WARNING 'the earlier form of % is kept as %', successor::regproc, retired
            USING DETAIL = dependents,
                  HINT = 'Those objects work as before. To get the new columns and arguments, '
                         'define them again and drop the earlier form.';
        END;
    END LOOP;
END
$$;
