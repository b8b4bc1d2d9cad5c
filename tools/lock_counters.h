/*
 * Counters for PostgreSQL 18's lock.c, which tools/lock_counters.py adds to a copy of that file.
 * They are the oracle for "make test-counts": each is raised where the server makes the decision.
 * A process appends its counts to a file in the data directory when it exits.
 */
#include <dlfcn.h>

#include "common/hashfn.h"

/* In the order of COLUMNS in lock_counters.py. */
enum
{
	VIA_FASTPATH, GROUP_FULL, STRONG_LOCK, COLLISION, INELIGIBLE, WAIT, NOWAIT_FAILURE, COLUMNS
};

static long counters[LOCKTAG_LAST_TYPE + 1][MaxLockMode + 1][COLUMNS];

/* What the request in progress has met. */
static bool met_raised_counter;
static bool has_slept;

/* The try-locks that pglockext holds to read names. It counts nothing meanwhile. */
static int	open_probes;

static bool
is_in_pglockext(void *address)
{
	Dl_info		place;

	return dladdr(address, &place) && strstr(place.dli_fname, "pglockext.so") != NULL;
}

/*
 * The hook goes in after the login, and replaces the hash function, which is the third word of
 * this table. Calling that function would look like a search to the hook.
 */
static bool
is_hooked(void)
{
	return ((HashValueFunc *) LockMethodLocalHash)[2] != tag_hash;
}

static void
write_counters(void)
{
	FILE	   *file = fopen("lock_counters", "a");

	/* A line is one write, so that processes do not split each other's. */
	setvbuf(file, NULL, _IOLBF, 0);
	for (int type = 0; type <= LOCKTAG_LAST_TYPE; type++)
		for (int mode = 1; mode <= MaxLockMode; mode++)
			for (int column = 0; column < COLUMNS; column++)
				if (counters[type][mode][column] != 0)
					fprintf(file, "%u %s %s %d %ld\n", MyDatabaseId, GetLockNameFromTagType(type),
							lock_mode_names[mode], column, counters[type][mode][column]);
	fclose(file);
}

static void
count(const LOCALLOCKTAG *key, int column)
{
	static bool will_write;

	if (open_probes > 0 || !is_hooked())
		return;
	if (!will_write)
		will_write = atexit(write_counters) == 0;
	counters[key->lock.locktag_type][key->mode][column]++;
}

/* The path of a lock that was granted in the shared table. */
static int
path_of(const LOCALLOCKTAG *key, const LOCK *lock)
{
	LOCKMASK	strong = ~(LOCKBIT_ON(ShareLock) - 1);

	if (!EligibleForRelationFastPath(&key->lock, key->mode))
		return INELIGIBLE;
	if (!met_raised_counter)
		return GROUP_FULL;
	return has_slept || ((lock->grantMask | lock->waitMask) & strong) ? STRONG_LOCK : COLLISION;
}
