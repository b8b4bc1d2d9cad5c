/* Preloaded into a test's server: writes to the history's files fail as the file $FAULT says. */
#define _GNU_SOURCE
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static int
is_fault(const char *name)
{
	char		word[16] = "";

	return readlink(getenv("FAULT"), word, sizeof(word) - 1) > 0 && strcmp(word, name) == 0;
}

/* The writer adds to a series with this call. */
ssize_t
pwrite64(int fd, const void *bytes, size_t length, off64_t offset)
{
	char		link[32], path[4096] = "";

	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	if (readlink(link, path, sizeof(path) - 1) > 0 && strstr(path, "pgsql_tmp_history/"))
	{
		if (is_fault("slow"))
			fputs("the disk hangs\n", stderr);
		while (is_fault("slow"))
			usleep(1000);
		if (is_fault("read-only"))
			return errno = EROFS, -1;
		/* As a real disk does, it takes what fits before it fails. */
		if (is_fault("full") && length < 32)
			return errno = ENOSPC, -1;
		if (is_fault("full"))
			length -= 16;
		if (is_fault("kill") && strstr(path, "/waits."))
		{
			unlink(getenv("FAULT"));
			syscall(SYS_pwrite64, fd, bytes, length - 16, offset);
			raise(SIGKILL);
		}
	}
	return syscall(SYS_pwrite64, fd, bytes, length, offset);
}
