BEGIN;
--
-- Add field owner to entry
--
ALTER TABLE "entry" ADD COLUMN "owner_id" integer NULL CONSTRAINT "entry_owner_id_5c1e_fk_acct_id" REFERENCES "acct"("id") DEFERRABLE INITIALLY DEFERRED; SET CONSTRAINTS "entry_owner_id_5c1e_fk_acct_id" IMMEDIATE;
--
-- Raw Python operation
--
-- THIS OPERATION CANNOT BE WRITTEN AS SQL
CREATE INDEX "entry_owner_id_5c1e" ON "entry" ("owner_id");
COMMIT;
