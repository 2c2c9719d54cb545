/* SPDX-License-Identifier: BSD-2-Clause */
/* Looks at the preloaded library from outside, through /proc. */
#include "preloaded.h"

#include <stdio.h>
#include <sys/stat.h>

#define LIBRARY FT_PLUGIN_DIR "/libsmr-heap.so"
#define FILE_NAME "memfd:smr-malloc"
#define FDS_MAX 256
#define EXIT_SKIPPED 77
#define DECOY_LEN (4 * MIB)

static bool is_replaced[FDS_MAX];

static bool is_limited(int resource)
{
	struct rlimit limit;

	return !getrlimit(resource, &limit) && limit.rlim_cur != RLIM_INFINITY;
}

void preload(char **argv)
{
	const char *preloaded = getenv("LD_PRELOAD");

	if (FT_SANITIZED || is_limited(RLIMIT_AS) || is_limited(RLIMIT_DATA) ||
	    ft_read_number("/proc/sys/vm/overcommit_memory", "") == 2) {
		puts("skip: the library steps aside for a sanitizer or a "
		     "limit");
		exit(EXIT_SKIPPED);
	}
	if (preloaded && strstr(preloaded, LIBRARY))
		return;
	setenv("LD_PRELOAD", LIBRARY, 1);
	execv("/proc/self/exe", argv);
	perror("cannot start again");
	exit(EXIT_FAILURE);
}

/* Whether the lines that a file of /proc has on the address hold the text. */
static bool mapping_has(const char *path, const void *addr, const char *text)
{
	FILE *maps = fopen(path, "re");
	bool is_inside = false, found = false;
	char line[512], *rest;

	FT_CHECK(maps);
	while (!found && fgets(line, sizeof(line), maps)) {
		uintptr_t start = strtoull(line, &rest, 16);

		if (*rest == '-')
			is_inside =
				start <= (uintptr_t) addr &&
				(uintptr_t) addr < strtoull(rest + 1, NULL, 16);
		found = is_inside && strstr(line, text);
	}
	fclose(maps);
	return found;
}

bool is_served(const void *addr)
{
	return mapping_has("/proc/self/maps", addr, FILE_NAME);
}

bool has_vm_flag(const void *addr, const char *flag)
{
	char word[8];

	snprintf(word, sizeof(word), " %s ", flag);
	return mapping_has("/proc/self/smaps", addr, word);
}

char *served_payload(size_t len, uint64_t seed)
{
	char *buf = malloc(len);

	FT_CHECK(buf && is_served(buf));
	ft_fill(buf, len, seed);
	return buf;
}

static bool is_library_file(int fd)
{
	char path[64], target[64] = "";

	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	return readlink(path, target, sizeof(target) - 1) > 0 &&
	       strstr(target, FILE_NAME);
}

int open_files(void)
{
	int count = 0;

	for (int fd = 0; fd < FDS_MAX; fd++)
		count += is_library_file(fd);
	return count;
}

long held_kib(void)
{
	struct stat status;
	long kib = 0;

	for (int fd = 0; fd < FDS_MAX; fd++)
		if (is_library_file(fd) && !fstat(fd, &status))
			kib += status.st_blocks / 2;
	return kib;
}

void replace_descriptors(void)
{
	int decoy = memfd_create("decoy", 0);
	char *bytes;

	FT_CHECK(open_files() && !ftruncate(decoy, DECOY_LEN));
	bytes = mmap(NULL, DECOY_LEN, PROT_WRITE, MAP_SHARED, decoy, 0);
	FT_CHECK(bytes != MAP_FAILED);
	ft_fill(bytes, DECOY_LEN, 0xdec0);
	munmap(bytes, DECOY_LEN);
	for (int fd = 0; fd < FDS_MAX; fd++) {
		is_replaced[fd] = is_library_file(fd);
		if (is_replaced[fd])
			FT_EQ(dup2(decoy, fd), fd);
	}
	close(decoy);
}

void check_replacements(void)
{
	for (int fd = 0; fd < FDS_MAX; fd++) {
		char *bytes;

		if (!is_replaced[fd])
			continue;
		FT_EQ(lseek(fd, 0, SEEK_CUR), 0);
		bytes = mmap(NULL, DECOY_LEN, PROT_READ, MAP_SHARED, fd, 0);
		FT_CHECK(bytes != MAP_FAILED);
		ft_verify(bytes, DECOY_LEN, 0xdec0);
		munmap(bytes, DECOY_LEN);
	}
}

bool is_zero(const void *buf, size_t len)
{
	const char *bytes = buf;

	return !len || (!bytes[0] && !memcmp(bytes, bytes + 1, len - 1));
}
