-- Lock Database
UPDATE public.databasechangeloglock SET LOCKED = TRUE, LOCKEDBY = 'ci (build)' WHERE ID = 1 AND LOCKED = FALSE;

-- Changeset changelog.xml::12::shop
ALTER TABLE public.acct ADD tier VARCHAR(8) DEFAULT 'free';

-- Release Database Lock
UPDATE public.databasechangeloglock SET LOCKED = FALSE, LOCKEDBY = NULL WHERE ID = 1;

