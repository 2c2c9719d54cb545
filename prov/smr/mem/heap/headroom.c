/* SPDX-License-Identifier: BSD-2-Clause */
#include "mem/heap/headroom.h"

#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "util/cancel.h"
#include "util/compiler.h"

#define BATCH ((size_t) 4 << 20)

/* The start of a file, after a newline so that every line has one before it. */
struct text {
	char bytes[4096];
};

static void read_text(struct text *text, const char *dir, const char *file)
{
	DEFER_CANCEL();
	char path[PATH_MAX];
	ssize_t len = 0;
	int fd = -1;

	if (snprintf(path, sizeof(path), "%s/%s", dir, file) < PATH_MAX)
		fd = SMR_FD_OPEN(open(path, O_RDONLY | O_CLOEXEC));
	if (fd >= 0)
		len = read(fd, text->bytes + 1, sizeof(text->bytes) - 2);
	smr_fd_close(fd);
	text->bytes[0] = '\n';
	text->bytes[1 + MAX(len, 0)] = '\0';
}

static size_t number_after(const struct text *text, const char *label,
			   size_t fallback)
{
	const char *at = strstr(text->bytes, label);
	size_t number;
	char *end;

	if (!at)
		return fallback;
	at += strlen(label);
	number = strtoull(at, &end, 10);
	return end == at ? fallback : number;
}

/* Where one version of control groups keeps what we need. */
static const struct hierarchy {
	const char *marker; /* precedes the group in /proc/self/cgroup */
	const char *mount;
	const char *limit;
	const char *private_label;
	const char *shared_label;
} hierarchies[] = {
	{"\n0::", "/sys/fs/cgroup", "memory.max", "\nanon ", "\nshmem "},
	{":memory:", "/sys/fs/cgroup/memory", "memory.limit_in_bytes",
	 "\ntotal_rss ", "\ntotal_shmem "},
};

/* The page cache counts as free, since the kernel would give it up. */
static size_t group_headroom(const char *dir, const struct hierarchy *kind)
{
	struct text text;
	size_t limit, used;

	read_text(&text, dir, kind->limit);
	limit = number_after(&text, "\n", SIZE_MAX);
	if (limit == SIZE_MAX)
		return limit;
	read_text(&text, dir, "memory.stat");
	used = number_after(&text, kind->private_label, 0) +
	       number_after(&text, kind->shared_label, 0);
	return limit - MIN(used, limit);
}

static size_t groups_headroom(const char *root, const struct hierarchy *kind)
{
	size_t top = strlen(root) + strlen(kind->mount), least = SIZE_MAX;
	char dir[PATH_MAX], *group, *slash;
	struct text text;

	read_text(&text, root, "proc/self/cgroup");
	group = strstr(text.bytes, kind->marker);
	if (!group)
		return least;
	group += strlen(kind->marker);
	if (snprintf(dir, sizeof(dir), "%s%s%.*s/", root, kind->mount,
		     (int) strcspn(group, "\n"), group) >= PATH_MAX)
		return least;
	while ((slash = strrchr(dir + top, '/'))) {
		size_t room;

		*slash = '\0';
		room = group_headroom(dir, kind);
		least = MIN(least, room);
	}
	return least;
}

size_t smr_headroom(const char *root)
{
	size_t all_kib =
		(size_t) sysconf(_SC_PHYS_PAGES) * (getpagesize() >> 10);
	struct text text;
	size_t least;

	read_text(&text, root, "proc/meminfo");
	least = (number_after(&text, "\nMemAvailable:", all_kib) +
		 number_after(&text, "\nSwapFree:", 0))
		<< 10;
	for (size_t i = 0; i < ARRAY_SIZE(hierarchies); i++) {
		size_t room = groups_headroom(root, &hierarchies[i]);

		least = MIN(least, room);
	}
	return least;
}

bool smr_headroom_allows(size_t len)
{
	static _Atomic size_t unchecked = BATCH;

	/* Relaxed: a lost update moves the next check by one request. */
	if (atomic_fetch_add_explicit(&unchecked, MIN(len, BATCH),
				      memory_order_relaxed) +
		    len <
	    BATCH)
		return true;
	if (smr_headroom("") < len + BATCH)
		return false;
	atomic_store_explicit(&unchecked, 0, memory_order_relaxed);
	return true;
}
