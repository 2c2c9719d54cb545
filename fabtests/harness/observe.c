/* SPDX-License-Identifier: BSD-2-Clause */
#include "observe.h"

#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <rdma/fi_ext.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "case.h"
#include "endpoint.h"

#define KEPT_MAX 64

/* Static, as warnings come when memory and descriptors have run out. */
static char kept[KEPT_MAX][512];
static size_t kept_count;
static pthread_mutex_t kept_lock = PTHREAD_MUTEX_INITIALIZER;

static int is_enabled(const struct fi_provider *provider,
		      enum fi_log_level level, enum fi_log_subsys subsystem,
		      uint64_t flags)
{
	return level == FI_LOG_WARN && !strcmp(provider->name, ft_provider);
}

static int is_ready(const struct fi_provider *provider, enum fi_log_level level,
		    enum fi_log_subsys subsystem, uint64_t flags,
		    uint64_t *showtime)
{
	return is_enabled(provider, level, subsystem, flags);
}

static void keep(const struct fi_provider *provider, enum fi_log_level level,
		 enum fi_log_subsys subsystem, const char *function, int line,
		 const char *text)
{
	pthread_mutex_lock(&kept_lock);
	if (kept_count < KEPT_MAX)
		snprintf(kept[kept_count++], sizeof(*kept), "%s", text);
	pthread_mutex_unlock(&kept_lock);
}

void ft_keep_warnings(void)
{
	static struct fi_ops_log ops = {
		.enabled = is_enabled, .ready = is_ready, .log = keep};
	static struct fid_logging logging = {.ops = &ops};

	FT_OK(fi_import_log(FT_API, 0, &logging));
}

void ft_forget_warnings(void)
{
	pthread_mutex_lock(&kept_lock);
	kept_count = 0;
	pthread_mutex_unlock(&kept_lock);
}

size_t ft_warnings(const char *text)
{
	size_t count = 0;

	pthread_mutex_lock(&kept_lock);
	for (size_t i = 0; i < kept_count; i++)
		count += !!strstr(kept[i], text);
	if (kept_count)
		ft_note("the last warning was \"%s\"", kept[kept_count - 1]);
	pthread_mutex_unlock(&kept_lock);
	return count;
}

long ft_read_number(const char *path, const char *label)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	char text[4096] = "";
	const char *at;

	if (fd < 0 || read(fd, text, sizeof(text) - 1) < 0 ||
	    !(at = strstr(text, label)))
		ft_skip("/proc lacks a figure that this case reads");
	close(fd);
	return strtol(at + strlen(label), NULL, 10);
}

/* Sums a measure of each open descriptor but the listing's own. */
static long sum_over_fds(long (*measure)(int fd))
{
	DIR *dir = opendir("/proc/self/fd");
	long sum = 0;

	if (!dir)
		ft_fail("cannot list /proc/self/fd");
	for (const struct dirent *file; (file = readdir(dir));) {
		int fd = (int) strtol(file->d_name, NULL, 10);

		if (*file->d_name != '.' && fd != dirfd(dir))
			sum += measure(fd);
	}
	closedir(dir);
	return sum;
}

static long one(int fd)
{
	return 1;
}

size_t ft_open_fds(void)
{
	return sum_over_fds(one);
}

static long sealed_kib(int fd)
{
	int seals = fcntl(fd, F_GET_SEALS);
	struct stat status;

	if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstat(fd, &status))
		return 0;
	return status.st_blocks / 2;
}

long ft_memfd_kib(void)
{
	return sum_over_fds(sealed_kib);
}
