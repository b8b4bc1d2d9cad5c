/* Stands in for another library that has replaced a callback of the local lock table first. */
#include "postgres.h"

#include "access/xact.h"
#include "fmgr.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"

PG_MODULE_MAGIC;

#define HTAB_SIZE 96
#define MATCH_FIELD 3

void _PG_init(void);

static int
compare(const void *left, const void *right, Size size)
{
	return memcmp(left, right, size);
}

static void
replace_callback(XactEvent event, void *argument)
{
	for (MemoryContext context = TopMemoryContext->firstchild; context; context = context->nextchild)
		if (context->ident && strcmp(context->ident, "LOCALLOCK hash") == 0)
			((HashCompareFunc *) (context->ident - HTAB_SIZE))[MATCH_FIELD] = compare;
}

void
_PG_init(void)
{
	RegisterXactCallback(replace_callback, NULL);
}
