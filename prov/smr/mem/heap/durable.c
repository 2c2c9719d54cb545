/* SPDX-License-Identifier: BSD-2-Clause */
#include "mem/heap/durable.h"

#include <errno.h>
#include <linux/magic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#if defined(__x86_64__)
#include <cpuid.h>
#include <pthread.h>
#endif

#include "util/cancel.h"

struct area {
	uintptr_t start;
	uintptr_t end;
	enum smr_durability durability;
};

/* A deleted file's path ends in " (deleted)", so stat fails. */
static bool is_on_storage(const char *path)
{
	struct statfs system;
	struct stat status;

	return path && !stat(path, &status) && S_ISREG(status.st_mode) &&
	       !statfs(path, &system) && system.f_type != TMPFS_MAGIC &&
	       system.f_type != RAMFS_MAGIC && system.f_type != HUGETLBFS_MAGIC;
}

/* Reads on to the end of the next mapping that reaches beyond the address. */
static bool read_area(FILE *smaps, uintptr_t beyond, struct area *area)
{
	bool shared = false, found = false;
	char *line = NULL, *rest;
	size_t size = 0;

	*area = (struct area){0};
	while (!found && getline(&line, &size, smaps) > 0) {
		uintptr_t start = strtoull(line, &rest, 16);

		if (*rest == '-') {
			*area = (struct area){start,
					      strtoull(rest + 1, &rest, 16), 0};
			rest[strcspn(rest, "\n")] = '\0';
			shared = area->end > beyond && strlen(rest) > 4 &&
				 rest[2] == 'w' && rest[4] == 's';
			if (shared && is_on_storage(strchr(rest, '/')))
				area->durability = SMR_DURABLE_BY_MSYNC;
		} else if (!strncmp(line, "VmFlags:", strlen("VmFlags:"))) {
			if (shared && strstr(line, " sf"))
				area->durability = SMR_DURABLE_BY_CACHE;
			found = area->end > beyond;
		}
	}
	free(line);
	return found;
}

enum smr_durability smr_durability_in(FILE *smaps, const struct iovec *range)
{
	uintptr_t at = (uintptr_t) range->iov_base, end = at + range->iov_len;
	enum smr_durability least = SMR_DURABLE_BY_CACHE;
	struct area area;

	if (end < at)
		return SMR_VOLATILE;
	for (rewind(smaps); at < end && least; at = area.end) {
		if (!read_area(smaps, at, &area) || area.start > at)
			return SMR_VOLATILE;
		least = MIN(least, area.durability);
	}
	return least;
}

enum smr_durability smr_durability_of(const struct iov_list *list)
{
	enum smr_durability least = SMR_DURABLE_BY_CACHE;
	FILE *smaps = fopen("/proc/self/smaps", "rce");

	if (!smaps)
		return SMR_VOLATILE;
	for (size_t i = 0; i < list->count; i++) {
		enum smr_durability piece =
			smr_durability_in(smaps, &list->iov[i]);

		least = MIN(least, piece);
	}
	fclose(smaps);
	return least;
}

static int sync_pages(char *start, size_t len)
{
	DEFER_CANCEL();
	size_t lead = (uintptr_t) start % (size_t) getpagesize();

	return msync(start - lead, lead + len, MS_SYNC) ? -errno : 0;
}

#if defined(__x86_64__)
static bool has_clwb;

/* Runs once, since CPUID traps in a virtual machine. */
static void detect_clwb(void)
{
	unsigned a, b, c, d;

	has_clwb = __get_cpuid_count(7, 0, &a, &b, &c, &d) && b & bit_CLWB;
}

static int write_back_lines(char *start, size_t len)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, detect_clwb);
	for (char *line = start - (uintptr_t) start % CACHE_LINE;
	     line < start + len; line += CACHE_LINE) {
		if (has_clwb)
			__asm__ volatile("clwb (%0)" : : "r"(line) : "memory");
		else
			__asm__ volatile("clflush (%0)"
					 :
					 : "r"(line)
					 : "memory");
	}
	__asm__ volatile("mfence" : : : "memory");
	return 0;
}
#else
/* Elsewhere, msync makes the kernel write the cache lines back. */
static int write_back_lines(char *start, size_t len)
{
	return sync_pages(start, len);
}
#endif

int smr_durable_flush(const struct iov_list *list, enum smr_durability how)
{
	int err = 0;

	for (size_t i = 0; i < list->count && !err; i++) {
		const struct iovec *piece = &list->iov[i];

		err = how == SMR_DURABLE_BY_CACHE ?
			      write_back_lines(piece->iov_base,
					       piece->iov_len) :
			      sync_pages(piece->iov_base, piece->iov_len);
	}
	return err;
}
