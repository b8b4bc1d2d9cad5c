{# Planning a query locks every index of its table, whether the plan uses it or not. #}
{% set relations = 2 + indexes %}

{% block setup %}
CREATE TABLE item (id int PRIMARY KEY, value int) WITH (autovacuum_enabled = off);
INSERT INTO item SELECT n, n FROM generate_series(1, 1000) n;
{% for n in range(indexes) %}
CREATE INDEX item_extra_{{ n + 1 }} ON item (value);
{% endfor %}
VACUUM ANALYZE item;
{% endblock %}

{% block client %}
\set id random(1, 1000)
SELECT value FROM item WHERE id = :id;
{% endblock %}
