/* SPDX-License-Identifier: BSD-2-Clause */
/* Shared buffers, and bad input to the heap. */
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "harness/heap.h"
#include "harness/observe.h"

#define LEN 100001
#define WORKERS 2
#define KILLS 40
#define BATCHES 4096

static void *buf;
static size_t len;
static struct fi_smr_handle handle;
static char name[FI_SMR_NAME_MAX + 1];

static void begin(void)
{
	heap_open(ft_open(0));
	snprintf(name, sizeof(name), "a/test %d", (int) ft_pid(0));
}

static void export_and_tell(void)
{
	buf = heap_alloc(LEN, FI_SMR_SHARED);
	ft_fill(buf, LEN, 1);
	FT_OK(HEAP(export_handle, buf, &handle));
	FT_OK(HEAP(export_name, buf, name));
	for (int rank = 1; rank < ft_ranks; rank++)
		ft_tell(rank, &handle, sizeof(handle));
}

static void check_and_free(void)
{
	FT_EQ(len, LEN);
	ft_verify(buf, LEN, 1);
	FT_OK(HEAP(free, buf));
}

static void outlives_creator(void)
{
	begin();
	if (ft_rank == 0)
		export_and_tell();
	else
		ft_hear(0, &handle, sizeof(handle));
	if (ft_rank == 1)
		FT_OK(HEAP(import_handle, &handle, 0, &buf, &len));
	ft_barrier();
	while (ft_rank == 0)
		ft_sleep_ms(100);
	if (ft_rank == 2) {
		ft_kill(0);
		FT_OK(HEAP(import_handle, &handle, 0, &buf, &len));
		check_and_free();
		FT_OK(HEAP(open_name, name, FI_SMR_READ_ONLY, &buf, &len));
		FT_CHECK(heap_query(buf).flags & FI_SMR_READ_ONLY);
		check_and_free();
	}
	ft_barrier();
	if (ft_rank == 1)
		check_and_free();
	ft_barrier();
	FT_RETURNS(HEAP(import_handle, &handle, 0, &buf, &len), -FI_ENOENT);
	FT_RETURNS(HEAP(open_name, name, 0, &buf, &len), -FI_ENOENT);
}

static void names(void)
{
	uint64_t exclusive = FI_SMR_CREATE | FI_SMR_EXCLUSIVE;
	void *second = NULL;

	begin();
	len = 64;
	FT_OK(HEAP(open_name, name, FI_SMR_CREATE, &buf, &len));
	atomic_fetch_add((atomic_int *) buf, 1);
	ft_barrier();
	FT_EQ(atomic_load((atomic_int *) buf), ft_ranks);
	FT_RETURNS(HEAP(open_name, name, exclusive, &second, &len),
		   -FI_EADDRINUSE);
	ft_barrier();
	if (ft_rank == 0) {
		FT_RETURNS(HEAP(export_name, buf, "smr test's second name"),
			   -FI_EALREADY);
		FT_OK(HEAP(unlink_name, name));
		FT_RETURNS(HEAP(unlink_name, name), -FI_ENOENT);
		FT_OK(HEAP(open_name, name, exclusive, &second, &len));
	}
	ft_barrier();
	if (ft_rank != 0)
		FT_OK(HEAP(open_name, name, 0, &second, &len));
	FT_EQ(*(int *) second, 0);
	FT_EQ(*(int *) buf, ft_ranks);
	ft_barrier();
	FT_OK(HEAP(free, buf));
	FT_OK(HEAP(free, second));
}

static void names_in_directory(void)
{
	setenv("FI_SMR_DIR", ft_shared_dir(), 1);
	names();
	/* This fails if a socket is left. */
	ft_close_all();
	ft_remove_shared_dir();
}

static void unusable_directory(void)
{
	setenv("FI_SMR_DIR", "/proc/self/absent", 1);
	ft_keep_warnings();
	heap_open(ft_open(.disabled = true));
	FT_RETURNS(HEAP(alloc, LEN, 0, FI_SMR_SHARED, &buf), -FI_EADDRNOTAVAIL);
	len = LEN;
	FT_RETURNS(HEAP(open_name, "name", FI_SMR_CREATE, &buf, &len),
		   -FI_EADDRNOTAVAIL);
	FT_EQ(ft_warnings("cannot make a socket under FI_SMR_DIR"), 2);
	FT_EQ(ft_warnings("no process holds"), 0);
}

static void descriptors(void)
{
	int fd = memfd_create("test", MFD_ALLOW_SEALING), copy;
	struct fid_mr *mr;
	char byte;

	begin();
	FT_RETURNS(HEAP(import_fd, fd, 0, &buf, &len), -FI_EBADF);
	FT_RETURNS(HEAP(import_fd, -1, 0, &buf, &len), -FI_EBADF);
	FT_EQ(write(fd, "abc", 3), 3);
	FT_RETURNS(HEAP(import_fd, fd, 0, &buf, &len), -FI_EPERM);
	FT_OK(HEAP(import_fd, fd, FI_SMR_UNSEALED, &buf, &len));
	FT_OK(HEAP(export_handle, buf, &handle));
	FT_RETURNS(HEAP(import_handle, &handle, 0, &buf, &len), -FI_EPERM);
	FT_OK(HEAP(free, buf));
	FT_OK(fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_FUTURE_WRITE));
	FT_RETURNS(HEAP(import_fd, fd, 0, &buf, &len), -FI_EACCES);
	FT_OK(HEAP(import_fd, fd, FI_SMR_READ_ONLY, &buf, &len));
	close(fd);
	FT_CHECK(len == 3 && *(char *) buf == 'a');
	FT_RETURNS(fi_mr_reg(ft_heap_domain, buf, len, FI_REMOTE_WRITE, 0, 1, 0,
			     &mr, NULL),
		   -FI_EACCES);
	FT_OK(HEAP(export_fd, buf, &copy));
	FT_OK(HEAP(free, buf));
	FT_CHECK(pread(copy, &byte, 1, 2) == 1 && byte == 'c');
}

static void bad_input(void)
{
	char *small, *other;

	begin();
	small = heap_alloc(100, 0);
	other = heap_alloc(100, 0);
	FT_RETURNS(HEAP(free, &len), -FI_EINVAL);
	FT_RETURNS(HEAP(free, small + 1), -FI_EINVAL);
	FT_RETURNS(HEAP(export_handle, small, &handle), -FI_EINVAL);
	FT_OK(HEAP(free, small));
	FT_RETURNS(HEAP(free, small), -FI_EINVAL);
	FT_RETURNS(HEAP(alloc, 8, 48, 0, &buf), -FI_EINVAL);
	FT_RETURNS(HEAP(alloc, 0, 0, 0, &buf), -FI_EINVAL);
	FT_RETURNS(HEAP(alloc, 8, 0, 0, NULL), -FI_EINVAL);
	FT_RETURNS(HEAP(alloc, 8, 0, FI_SMR_CREATE, &buf), -FI_EBADFLAGS);
	FT_RETURNS(HEAP(alloc, SIZE_MAX, 0, 0, &buf), -FI_EOVERFLOW);
	FT_RETURNS(HEAP(alloc, (size_t) 1 << 60, 0, 0, &buf), -FI_ENOMEM);
	FT_RETURNS(HEAP(open_name, "", 0, &buf, &len), -FI_EINVAL);
	buf = other;
	FT_RETURNS(HEAP(realloc, (size_t) 1 << 60, 0, &buf), -FI_ENOMEM);
	FT_OK(HEAP(free, buf));
	buf = heap_alloc(1, FI_SMR_SHARED);
	FT_RETURNS(HEAP(realloc, 2, 0, &buf), -FI_EOPNOTSUPP);
	FT_OK(HEAP(export_handle, buf, &handle));
	for (size_t bit = 0; bit < 8 * sizeof(handle); bit += 7) {
		struct fi_smr_handle damaged = handle;

		damaged.bytes[bit / 8] ^= 1 << bit % 8;
		FT_RETURNS(HEAP(import_handle, &damaged, 0, &buf, &len),
			   -FI_EINVAL);
	}
	FT_OK(HEAP(free, buf));
	FT_EQ(heap_stats().segments, 0);
}

static void bad_arguments(void)
{
	struct fi_smr_buffer_info info;
	void *inside;

	begin();
	buf = heap_alloc(100, FI_SMR_SHARED);
	inside = (char *) buf + 1;
	FT_RETURNS(HEAP(query, (char *) buf + 100, &info), -FI_ENOENT);
	FT_RETURNS(HEAP(query, &len, &info), -FI_ENOENT);
	FT_RETURNS(HEAP(query, buf, NULL), -FI_EINVAL);
	FT_RETURNS(HEAP(stats, NULL), -FI_EINVAL);
	FT_RETURNS(HEAP(realloc, 8, 0, &inside), -FI_EINVAL);
	FT_RETURNS(HEAP(export_handle, inside, &handle), -FI_EINVAL);
	FT_RETURNS(HEAP(export_name, buf, NULL), -FI_EINVAL);
	FT_OK(HEAP(export_name, buf, name));
	FT_RETURNS(HEAP(export_name, heap_alloc(1, FI_SMR_SHARED), name),
		   -FI_EADDRINUSE);
	FT_RETURNS(HEAP(open_name, name, FI_SMR_EXCLUSIVE, &buf, &len),
		   -FI_EBADFLAGS);
	FT_RETURNS(HEAP(import_handle, &handle, FI_SMR_HUGE, &buf, &len),
		   -FI_EBADFLAGS);
	FT_RETURNS(HEAP(import_fd, 0, FI_SMR_SHARED, &buf, &len),
		   -FI_EBADFLAGS);
}

static void other_user(void)
{
	ft_become(ft_rank ? FT_OTHER_USER : FT_USER);
	begin();
	if (ft_rank == 0) {
		export_and_tell();
		return;
	}
	ft_hear(0, &handle, sizeof(handle));
	FT_RETURNS(HEAP(import_handle, &handle, 0, &buf, &len), -FI_EACCES);
	FT_RETURNS(HEAP(open_name, name, 0, &buf, &len), -FI_ENOENT);
}

static void look_from_child(long arg)
{
	FT_EQ(ft_count_mappings("smr-heap"), 0);
	FT_EQ(heap_stats().buffers, 0);
	FT_RETURNS(HEAP(free, buf), -FI_EINVAL);
	FT_OK(HEAP(import_handle, &handle, 0, &buf, &len));
	check_and_free();
	FT_OK(HEAP(free, heap_alloc(1, 0)));
}

static void child(void)
{
	begin();
	export_and_tell();
	ft_reap(ft_spawn(look_from_child, 0), 0);
	ft_verify(buf, LEN, 1);
}

/* A batch is WAITING until the consumer has imported it, or found it gone. */
static struct board {
	atomic_int made, verified;
	struct batch {
		struct fi_smr_handle handle;
		enum {
			UNUSED,
			WAITING,
			TAKEN
		} _Atomic state;
	} batches[BATCHES];
} * board;

/* Whoever else has died, a process that holds no buffer holds nothing. */
static void free_and_audit(void)
{
	static size_t descriptor_count;

	FT_OK(HEAP(free, buf));
	FT_EQ(ft_count_mappings("smr-heap"), 0);
	if (!descriptor_count)
		descriptor_count = ft_open_fds();
	FT_EQ(ft_open_fds(), descriptor_count);
}

static void produce(long arg)
{
	for (int at; (at = board->made++) < BATCHES; free_and_audit()) {
		buf = heap_alloc(LEN, FI_SMR_SHARED);
		ft_fill(buf, LEN, at);
		FT_OK(HEAP(export_handle, buf, &board->batches[at].handle));
		board->batches[at].state = WAITING;
		while (board->batches[at].state == WAITING)
			ft_sleep_ms(0.2);
	}
	for (;;)
		pause();
}

static void consume(long arg)
{
	for (int at = 0;; at = (at + 1) % BATCHES) {
		struct batch *batch = &board->batches[at];
		int ret;

		if (!at)
			ft_sleep_ms(0.2);
		if (batch->state != WAITING)
			continue;
		ret = HEAP(import_handle, &batch->handle, 0, &buf, &len);
		batch->state = TAKEN;
		if (ret == -FI_ENOENT)
			continue;
		FT_OK(ret);
		ft_verify(buf, LEN, at);
		board->verified++;
		free_and_audit();
	}
}

static void random_kills(void)
{
	uint64_t random = ft_setting("FT_SEED", 1);
	pid_t pids[1 + WORKERS];

	begin();
	board = ft_share(sizeof(*board));
	for (int i = 0; i <= WORKERS; i++)
		pids[i] = ft_spawn(i ? produce : consume, 0);
	for (int kills = 0; kills < KILLS || !board->verified; kills++) {
		size_t i = ft_random(&random) % FT_COUNT(pids);

		ft_sleep_ms((double) (ft_random(&random) % 100) / 10);
		ft_slay(pids[i]);
		pids[i] = ft_spawn(i ? produce : consume, 0);
	}
	for (int i = 0; i <= WORKERS; i++)
		ft_slay(pids[i]);
	for (int at = 0; at < BATCHES; at++)
		if (board->batches[at].state != UNUSED)
			FT_RETURNS(HEAP(import_handle,
					&board->batches[at].handle, 0, &buf,
					&len),
				   -FI_ENOENT);
}

/* ThreadSanitizer lets no child of a threaded process start a thread. */
static void fork_with_threads(void)
{
	if (FT_THREAD_SANITIZER)
		ft_skip("ThreadSanitizer cannot follow a threaded fork");
	(ft_arg ? random_kills : child)();
}

static const struct ft_case cases[] = {
	{FT_CASE(outlives_creator), .ranks = 3},
	{FT_CASE(names), .ranks = 3},
	{FT_CASE(names_in_directory)},
	{FT_CASE(unusable_directory), .ranks = 1},
	{FT_CASE(descriptors), .ranks = 1},
	{FT_CASE(bad_input), .ranks = 1},
	{FT_CASE(bad_arguments), .ranks = 1},
	{FT_CASE(other_user)},
	{"child", fork_with_threads, .ranks = 1},
	{"random_kills", fork_with_threads, .ranks = 1, .arg = 1},
};

FT_MAIN(cases)
