{# An ALTER waits for a long reader, and short readers wait for the ALTER. #}
{% set relations = 2 %}
{% set min_clients = 2 %}

{% block setup %}
CREATE TABLE account (id int PRIMARY KEY, balance int) WITH (autovacuum_enabled = off);
INSERT INTO account SELECT n, 0 FROM generate_series(1, 1000) n;
VACUUM ANALYZE account;
{% endblock %}

{% block holder %}
BEGIN;
SELECT count(*) FROM account;
\sleep {{ (hold_time * 1000) | round | int }} us
COMMIT;
{% endblock %}

{% block warm_up %}
SELECT balance FROM account WHERE id = 1;
{% endblock %}

{% block client %}
\if :client_id = 0
\sleep {{ ([hold_time, duration] | min * 250) | round | int }} us
ALTER TABLE account ALTER balance SET DEFAULT 0;
\else
\set id random(1, 1000)
SELECT balance FROM account WHERE id = :id;
\endif
{% endblock %}
