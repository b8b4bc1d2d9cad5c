BEGIN;
ALTER TABLE "acct" ADD "plan_id" bigint DEFAULT 0 NOT NULL /*application='Shop'*/;
CREATE INDEX "index_acct_on_plan_id" ON "acct" ("plan_id");
INSERT INTO "schema_migrations" ("version") VALUES ('20260301090000') RETURNING "version";
COMMIT;
