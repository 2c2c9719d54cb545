/* SPDX-License-Identifier: BSD-2-Clause */
#include "base/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/cancel.h"
#include "util/compiler.h"

/* Bounds the wait for a child that is stopped at birth, as by a debugger. */
#define CHILD_WAIT_MS 1000

#define STDIO_COUNT 3

/*
 * Tells our open files from the application's. Unlike an inode, it works for an
 * eventfd or an epoll set too. It has no effect without O_ASYNC.
 */
#define MARK SIGWINCH

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_once_t once = PTHREAD_ONCE_INIT;
static bool *listed;
static size_t capacity;
static unsigned fork_depth;

/* The closed stdio numbers that we occupy while opening something. */
static bool plugged[STDIO_COUNT];
static int cancel_state;

/* A pipe that a child closes once it has closed everything else. */
static int farewell[2];

static void take_lock(void)
{
	int state = cancel_disable();

	pthread_mutex_lock(&lock);
	cancel_state = state;
}

void smr_fd_allow_forks(void)
{
	int state = cancel_state;

	pthread_mutex_unlock(&lock);
	cancel_restore(&state);
}

static bool is_listed(int fd)
{
	return (size_t) fd < capacity && listed[fd];
}

static bool is_marked(int fd)
{
	int mark = fcntl(fd, F_GETSIG);

	return mark == MARK || (mark < 0 && errno != EBADF);
}

/*
 * Occupies closed stdio numbers, so that another thread's print cannot land in
 * a descriptor that we open. I/O on an O_PATH descriptor fails as if closed.
 */
static void plug_stdio(void)
{
	struct pollfd stdio[STDIO_COUNT] = {{.fd = 0}, {.fd = 1}, {.fd = 2}};

	for (int closed = poll(stdio, STDIO_COUNT, 0), i = 0;
	     closed > 0 && i < STDIO_COUNT; i++) {
		int fd = stdio[i].revents & POLLNVAL ?
				 open("/", O_PATH | O_CLOEXEC) :
				 -1;

		if (fd >= STDIO_COUNT)
			close(fd);
		else if (fd >= 0)
			plugged[fd] = true;
	}
}

/* The application may have put a file of its own there meanwhile. */
static void unplug_stdio(void)
{
	for (int fd = 0; fd < STDIO_COUNT; fd++) {
		if (plugged[fd] && fcntl(fd, F_GETFL) & O_PATH)
			close(fd);
		plugged[fd] = false;
	}
}

static void before_fork(void)
{
	take_lock();
	farewell[0] = -1;
	if (!capacity || !memchr(listed, true, capacity))
		return;
	plug_stdio();
	if (pipe2(farewell, O_CLOEXEC))
		farewell[0] = -1;
	unplug_stdio();
}

/* Waits for the child to close our sockets, which keep their names taken. */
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
	smr_fd_allow_forks();
	errno = saved;
}

static void close_in_child(void)
{
	for (size_t fd = 0; fd < capacity; fd++) {
		if (listed[fd] && is_marked((int) fd))
			close((int) fd);
		listed[fd] = false;
	}
	if (farewell[0] >= 0) {
		close(farewell[0]);
		close(farewell[1]);
	}
	fork_depth++;
	smr_fd_allow_forks();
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

void smr_fd_begin_open(void)
{
	smr_fd_hold_forks();
	plug_stdio();
}

void smr_fd_end_open(void)
{
	unplug_stdio();
	smr_fd_allow_forks();
}

/*
 * A listed number is free only if the application closed it. Avoid it, or the
 * code that still holds that number would use the new file.
 */
static int move_to_unused_number(int fd)
{
	while (fd >= 0 && (fd < STDIO_COUNT || is_listed(fd))) {
		int moved =
			fcntl(fd, F_DUPFD_CLOEXEC, MAX(fd + 1, STDIO_COUNT));

		if (moved < 0)
			moved = errno == EINVAL ? -EMFILE : -errno;
		close(fd);
		fd = moved;
	}
	return fd;
}

static int make_room(int fd)
{
	size_t wanted = 2 * (size_t) fd + 64;
	bool *grown;

	if ((size_t) fd < capacity)
		return 0;
	grown = realloc(listed, wanted);
	if (!grown)
		return -ENOMEM;
	memset(grown + capacity, 0, wanted - capacity);
	listed = grown;
	capacity = wanted;
	return 0;
}

int smr_fd_adopt(int fd)
{
	int err;

	fd = move_to_unused_number(fd);
	if (fd < 0)
		return fd;
	err = fcntl(fd, F_SETSIG, MARK) ? -errno : make_room(fd);
	if (err) {
		close(fd);
		return err;
	}
	listed[fd] = true;
	return fd;
}

int smr_fd_finish_open(int fd)
{
	fd = fd < 0 ? -errno : smr_fd_adopt(fd);
	smr_fd_end_open();
	return fd;
}

int smr_fd_own(int fd)
{
	return fd >= 0 && is_marked(fd) ? fd : -1;
}

void smr_fd_close(int fd)
{
	if (fd < 0)
		return;
	take_lock();
	/* In a child, the number of an inherited one may be somebody else's. */
	if (is_listed(fd)) {
		listed[fd] = false;
		if (is_marked(fd))
			close(fd);
	}
	smr_fd_allow_forks();
}

void smr_eventfd_raise(int fd)
{
	DEFER_CANCEL();

	eventfd_write(smr_fd_own(fd), 1);
}

void smr_eventfd_clear(int fd)
{
	DEFER_CANCEL();
	eventfd_t count;

	eventfd_read(smr_fd_own(fd), &count);
}

int smr_memfd_grow(int fd, size_t size)
{
	struct rlimit limit;

	/* Beyond the limit, ftruncate would raise SIGXFSZ. */
	if (!getrlimit(RLIMIT_FSIZE, &limit) && size > limit.rlim_cur)
		return -EFBIG;
	return ftruncate(smr_fd_own(fd), (off_t) size) ? -errno : 0;
}

/* A signal undoes a whole call, so each is kept short enough to finish. */
int smr_memfd_commit(int fd, size_t offset, size_t len)
{
	DEFER_CANCEL();
	const size_t most = (size_t) 2 << 20;

	while (len) {
		size_t step = len < most ? len : most;

		if (!fallocate(smr_fd_own(fd), 0, (off_t) offset,
			       (off_t) step)) {
			offset += step;
			len -= step;
		} else if (errno != EINTR) {
			return errno == ENOSPC ? -ENOMEM : -errno;
		}
	}
	return 0;
}

bool smr_memfd_decommit(int fd, size_t offset, size_t len)
{
	DEFER_CANCEL();

	return !fallocate(smr_fd_own(fd),
			  FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
			  (off_t) offset, (off_t) len);
}

/* Dumping a sparse file would first give it all its pages. */
void *smr_map_shared(int fd, size_t offset, size_t size, int protection)
{
	void *at = mmap(NULL, size, protection, MAP_SHARED, fd, (off_t) offset);

	if (at == MAP_FAILED)
		return NULL;
	madvise(at, size, MADV_DONTDUMP);
	return at;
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
	case EBADF:
		return "the program has closed a descriptor of smr's; close "
		       "all of libfabric's objects, and open them again";
	case EFBIG:
		return "shared memory counts as a file; raise RLIMIT_FSIZE "
		       "(ulimit -f)";
	default:
		return strerror(abs(err));
	}
}
