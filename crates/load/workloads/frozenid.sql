{# Every VACUUM ends with a scan of pg_class, under one exclusive lock per database. #}
{% set relations = 1 %}

{% block setup %}
{% for n in range(clients) %}
CREATE TABLE vacuumed_{{ n }} (value int) WITH (autovacuum_enabled = off);
{% endfor %}
{% for n in range(tables) %}
CREATE TABLE bystander_{{ n }} (value int) WITH (autovacuum_enabled = off);
{% endfor %}
{% endblock %}

{% block client %}
VACUUM vacuumed_:client_id;
{% endblock %}
