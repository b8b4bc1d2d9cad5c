{# Each dimension adds two relations: its table and its primary key. #}
{% set relations = 2 + 2 * dimensions %}
{# Every join order is as good as any other, and searching them would hide the cost of locking. #}
{% set settings = {"join_collapse_limit": "1"} %}

{% block setup %}
CREATE TABLE fact (id int PRIMARY KEY {% for n in range(dimensions) %}, key_{{ n }} int{% endfor %})
    WITH (autovacuum_enabled = off);
INSERT INTO fact SELECT id {% for n in range(dimensions) %}, (id + {{ n }}) % 1000 + 1{% endfor %}
    FROM generate_series(1, 10000) id;
VACUUM ANALYZE fact;
{% for n in range(dimensions) %}
CREATE TABLE dimension_{{ n }} (id int PRIMARY KEY, value int) WITH (autovacuum_enabled = off);
INSERT INTO dimension_{{ n }} SELECT id, id FROM generate_series(1, 1000) id;
VACUUM ANALYZE dimension_{{ n }};
{% endfor %}
{% endblock %}

{% block client %}
\set id random(1, 10000)
SELECT * FROM fact
{% for n in range(dimensions) -%}
    JOIN dimension_{{ n }} ON dimension_{{ n }}.id = fact.key_{{ n }}
{% endfor -%}
WHERE fact.id = :id;
{% endblock %}
