{# A strong lock closes the fast path for every relation that hashes to the same counter. #}
{% set relations = 2 %}

{% block setup %}
{# A relation's lock tag is four 32-bit words, which the server hashes as it does an oidvector. #}
CREATE FUNCTION counter(relid oid) RETURNS int LANGUAGE sql AS $$
    SELECT hashoidvector(format('%s %s 0 {{ relation_tag_word }}', oid, relid)::oidvector) & 1023
    FROM pg_database WHERE datname = current_database()
$$;
{# Among some forty tables, two share one of the 1,024 counters. #}
DO $$
DECLARE
    tables regclass[] := '{}';
    counters int[] := '{}';
    newest regclass;
    partner regclass;
BEGIN
    FOR n IN 1..1025 LOOP
        EXECUTE format('CREATE TABLE candidate_%s (value int) WITH (autovacuum_enabled = off)', n);
        newest := format('candidate_%s', n);
        SELECT relid INTO partner FROM unnest(tables, counters) AS known (relid, counter)
        WHERE (known.counter = counter(newest)) = {{ "true" if collide else "false" }};
        EXIT WHEN FOUND;
        tables := tables || newest;
        counters := counters || counter(newest);
    END LOOP;
    EXECUTE format('ALTER TABLE %s RENAME TO popular', newest);
    EXECUTE format('ALTER TABLE %s RENAME TO locked', partner);
END
$$;
INSERT INTO popular VALUES (1);
VACUUM ANALYZE popular;
{% endblock %}

{% block holder %}
BEGIN;
LOCK locked IN ACCESS EXCLUSIVE MODE;
\sleep 172800 s
COMMIT;
{% endblock %}

{% block client %}
SELECT value FROM popular;
{% endblock %}
