{# Clients form rings of `cycle`. Each updates its own row, then that of the next in its ring. #}
{% set relations = 2 %}
{% set min_clients = cycle %}

{% block setup %}
CREATE TABLE account (id int PRIMARY KEY, balance int);
INSERT INTO account SELECT n, 0 FROM generate_series(0, {{ clients + cycle }}) n;
VACUUM ANALYZE account;
{% endblock %}

{% block warm_up %}
UPDATE account SET balance = 0 WHERE id = :client_id;
{% endblock %}

{% block client %}
\set next :client_id / {{ cycle }} * {{ cycle }} + (:client_id + 1) % {{ cycle }}
BEGIN;
UPDATE account SET balance = balance - 1 WHERE id = :client_id;
\sleep 20 ms
UPDATE account SET balance = balance + 1 WHERE id = :next;
COMMIT;
{% endblock %}
