-- Fills the schema "shadow" with a twin of each function, operator and relation of pg_catalog.
-- Using a twin raises an error, so a search_path that puts them first exposes unqualified names.
CREATE SCHEMA shadow;
SET check_function_bodies = off;

DO $$
DECLARE
    object record;
BEGIN
    FOR object IN
        SELECT proname, oidvectortypes(proargtypes) AS arguments FROM pg_proc
        WHERE pronamespace = 'pg_catalog'::regnamespace AND NOT EXISTS (
            SELECT FROM pg_type WHERE oid = ANY (proargtypes) AND typtype = 'p' AND typname !~ '^any.')
    LOOP
        EXECUTE format('CREATE FUNCTION shadow.%I(%s) RETURNS bool LANGUAGE plpgsql AS %L',
            object.proname, object.arguments,
            format('BEGIN RAISE %L; END', 'reached the twin of ' || object.proname));
    END LOOP;

    FOR object IN
        SELECT oprname, oprleft::regtype, oprright::regtype, proname
        FROM pg_operator JOIN pg_proc ON pg_proc.oid = oprcode
        WHERE oprkind = 'b' AND to_regprocedure(
            format('shadow.%I(%s, %s)', proname, oprleft::regtype, oprright::regtype)) IS NOT NULL
    LOOP
        EXECUTE format('CREATE OPERATOR shadow.%s (LEFTARG = %s, RIGHTARG = %s, FUNCTION = shadow.%I)',
            object.oprname, object.oprleft, object.oprright, object.proname);
    END LOOP;

    FOR object IN
        SELECT relname FROM pg_class
        WHERE relnamespace = 'pg_catalog'::regnamespace AND relkind IN ('r', 'v')
    LOOP
        EXECUTE format('CREATE VIEW shadow.%I AS SELECT shadow.now()', object.relname);
    END LOOP;
END
$$;

CREATE DOMAIN shadow.text AS bool;
CREATE DOMAIN shadow.name AS bool;
CREATE DOMAIN shadow.oid AS bool;
CREATE DOMAIN shadow.int4 AS bool;
CREATE DOMAIN shadow.timestamptz AS bool;
CREATE DOMAIN shadow.regclass AS bool;
