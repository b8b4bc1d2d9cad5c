{# A serializable index scan takes a predicate lock per row, then per page, then on the table. #}
{% set relations = 2 %}
{% set settings = {
    "default_transaction_isolation": isolation,
    "enable_seqscan": "off",
    "enable_bitmapscan": "off",
    "enable_indexonlyscan": "off",
} %}

{% block setup %}
CREATE TABLE item (id int NOT NULL, value int) WITH (autovacuum_enabled = off);
INSERT INTO item SELECT n, 0 FROM generate_series(1, {{ rows }}) n;
ALTER TABLE item ADD PRIMARY KEY (id);
VACUUM ANALYZE item;
{% endblock %}

{% block client %}
BEGIN;
SELECT count(*) FROM item WHERE id > 0;
\if random(1, 100) <= {{ update_percent }}
\set id random(1, {{ rows }})
UPDATE item SET value = value + 1 WHERE id = :id;
\endif
COMMIT;
{% endblock %}
