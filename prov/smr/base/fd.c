/* SPDX-License-Identifier: BSD-2-Clause */
#include "base/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

/* Bounds the wait for a child that is stopped at birth, as by a debugger. */
#define CHILD_WAIT_MS 1000

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_once_t once = PTHREAD_ONCE_INIT;
static bool *listed;
static size_t capacity;
static unsigned fork_depth;

/* A pipe that a child closes once it has closed everything else. */
static int farewell[2];

static void take_lock(void)
{
	pthread_mutex_lock(&lock);
}

void smr_fd_allow_forks(void)
{
	pthread_mutex_unlock(&lock);
}

static void before_fork(void)
{
	take_lock();
	if (!capacity || !memchr(listed, true, capacity) ||
	    pipe2(farewell, O_CLOEXEC))
		farewell[0] = -1;
}

/* Until the child has run, a name that we give up would remain taken. */
static void await_child(void)
{
	struct pollfd hangup = {.fd = farewell[0]};
	int saved = errno;

	if (hangup.fd >= 0) {
		close(farewell[1]);
		while (poll(&hangup, 1, CHILD_WAIT_MS) < 0 && errno == EINTR)
			;
		close(hangup.fd);
	}
	pthread_mutex_unlock(&lock);
	errno = saved;
}

static void close_in_child(void)
{
	for (size_t fd = 0; fd < capacity; fd++) {
		if (listed[fd])
			close((int) fd);
		listed[fd] = false;
	}
	if (farewell[0] >= 0) {
		close(farewell[0]);
		close(farewell[1]);
	}
	fork_depth++;
	pthread_mutex_unlock(&lock);
}

static void watch_forks(void)
{
	pthread_atfork(before_fork, await_child, close_in_child);
}

void smr_fd_hold_forks(void)
{
	pthread_once(&once, watch_forks);
	take_lock();
}

unsigned smr_fork_depth(void)
{
	pthread_once(&once, watch_forks);
	return fork_depth;
}

int smr_fd_adopt(int fd)
{
	if ((size_t) fd >= capacity) {
		size_t wanted = 2 * (size_t) fd + 64;
		bool *grown = realloc(listed, wanted);

		if (!grown) {
			close(fd);
			return -ENOMEM;
		}
		memset(grown + capacity, 0, wanted - capacity);
		listed = grown;
		capacity = wanted;
	}
	listed[fd] = true;
	return fd;
}

int smr_fd_finish_open(int fd)
{
	fd = fd < 0 ? -errno : smr_fd_adopt(fd);
	smr_fd_allow_forks();
	return fd;
}

void smr_fd_close(int fd)
{
	if (fd < 0)
		return;
	take_lock();
	/* In a child, the number of an inherited one may be somebody else's. */
	if ((size_t) fd < capacity && listed[fd]) {
		listed[fd] = false;
		close(fd);
	}
	smr_fd_allow_forks();
}

int smr_memfd_grow(int fd, size_t size)
{
	struct rlimit limit;

	/* Beyond the limit, ftruncate would raise SIGXFSZ. */
	if (!getrlimit(RLIMIT_FSIZE, &limit) && size > limit.rlim_cur)
		return -EFBIG;
	return ftruncate(fd, (off_t) size) ? -errno : 0;
}

/* A signal undoes a whole call, so each is kept short enough to finish. */
int smr_memfd_commit(int fd, size_t offset, size_t len)
{
	const size_t most = (size_t) 2 << 20;

	while (len) {
		size_t step = len < most ? len : most;

		if (!fallocate(fd, 0, (off_t) offset, (off_t) step)) {
			offset += step;
			len -= step;
		} else if (errno != EINTR) {
			return errno == ENOSPC ? -ENOMEM : -errno;
		}
	}
	return 0;
}

int smr_memfd_create(const char *label, size_t size)
{
	int fd, err;

	fd = SMR_FD_OPEN(memfd_create(label, MFD_CLOEXEC | MFD_ALLOW_SEALING));
	if (fd < 0)
		return fd;
	err = smr_memfd_grow(fd, size);
	if (!err && fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK))
		err = -errno;
	if (err) {
		smr_fd_close(fd);
		return err;
	}
	return fd;
}

int smr_memfd_size(int fd, size_t *size)
{
	int seals = fcntl(fd, F_GET_SEALS);
	struct stat status;

	if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstat(fd, &status))
		return -EPROTO;
	*size = (size_t) status.st_size;
	return 0;
}

const char *smr_explain(int err)
{
	switch (abs(err)) {
	case EMFILE:
		return "out of file descriptors; raise RLIMIT_NOFILE "
		       "(ulimit -n)";
	case ENFILE:
		return "the system is out of file descriptors; raise "
		       "fs.file-max";
	case ENOMEM:
		return "out of memory or mappings; check the memory limit, "
		       "RLIMIT_AS (ulimit -v) and vm.max_map_count";
	case EFBIG:
		return "shared memory counts as a file; raise RLIMIT_FSIZE "
		       "(ulimit -f)";
	default:
		return strerror(abs(err));
	}
}
