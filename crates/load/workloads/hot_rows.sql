{# Each commit wakes everyone who waits for the row, and all but one queue again. #}
{% set relations = 2 %}
{% set prepared = true %}

{% block setup %}
CREATE TABLE t (k int PRIMARY KEY, v int);
INSERT INTO t SELECT n, 0 FROM generate_series(1, {{ rows }}) n;
VACUUM ANALYZE t;
{% endblock %}

{% block client %}
{% if zipf %}
\set k random_zipfian(1, {{ rows }}, {{ zipf }})
{% else %}
\set k random(1, {{ rows }})
{% endif %}
\if random(1, 100) > {{ update_percent }}
SELECT v FROM t WHERE k = :k;
\else
{% if think_time %}
BEGIN;
UPDATE t SET v = v + 1 WHERE k = :k;
\sleep {{ (think_time * 1000) | round | int }} us
COMMIT;
{% else %}
UPDATE t SET v = v + 1 WHERE k = :k;
{% endif %}
\endif
{% endblock %}
