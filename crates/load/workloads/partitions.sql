{# A filter on a column that is not the partition key prunes nothing, so every partition is locked. #}
{% set partitions = partitions or (10 if query == "join" else 100) %}
{% set chosen = {"partitions": partitions} %}
{% set relations = 3 * partitions + 3 %}
{# Index scans, also where partitions are too small for the planner to want them. #}
{% set settings = {"enable_seqscan": "off", "enable_bitmapscan": "off"} %}

{% block setup %}
CREATE TABLE branch (bid int PRIMARY KEY, balance int) WITH (autovacuum_enabled = off);
INSERT INTO branch SELECT n, 0 FROM generate_series(1, 10) n;
CREATE TABLE account (aid int NOT NULL, parent int, bid int, balance int) PARTITION BY HASH (aid);
{% for n in range(partitions) %}
CREATE TABLE account_{{ n }} PARTITION OF account (PRIMARY KEY (aid))
    FOR VALUES WITH (MODULUS {{ partitions }}, REMAINDER {{ n }}) WITH (autovacuum_enabled = off);
CREATE INDEX ON account_{{ n }} (parent);
{% endfor %}
INSERT INTO account SELECT n, n, n % 10 + 1, 0 FROM generate_series(1, 100000) n;
VACUUM ANALYZE account, branch;
{% endblock %}

{% block client %}
{% if query == "join" %}
\set parent random(1, 100000)
SELECT a.aid, a.balance, b.balance FROM account a JOIN branch b USING (bid) WHERE a.parent = :parent;
{% else %}
SELECT count(*) FROM account WHERE parent = 0;
{% endif %}
{% endblock %}
