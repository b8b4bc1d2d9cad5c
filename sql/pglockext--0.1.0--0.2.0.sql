-- Generated from pglockext--0.1.0.sql and schema/*.toml by tools/schema.py.

\echo Use "ALTER EXTENSION pglockext UPDATE" to load this file. \quit
