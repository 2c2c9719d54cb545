/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The kernel would let a child share a segment, so no child is given one:
 *
 *	parent					child
 *	the program's prepare handlers
 *	copy live buffers to a snapshot
 *	fork ---------------------------------> has the snapshot, no segment
 *	drop the snapshot			move it to the segment's address
 *	the program's parent handlers		the program's child handlers
 *
 * The snapshot is private memory, complete before the child exists. So nothing
 * that either process writes after the fork can reach the other. Our handlers
 * are registered before all others, which puts them nearest to the fork: data
 * that the program locks in its own handlers is copied while it is locked.
 *
 * The allocator is paused meanwhile, and not locked. After the handlers libc
 * takes the locks of stdio, and a thread that holds one may be allocating.
 *
 * vfork, posix_spawn and system run no handlers, and need none.
 */
#include "fork.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include "next.h"
#include "pages.h"
#include "runs.h"

/* How far from our frame the stack may be used between the two handlers. */
#define STACK_REACH ((size_t) 16 << 10)

static pthread_mutex_t one_fork = PTHREAD_MUTEX_INITIALIZER;

/* Under that lock. */
static bool is_copied;
static off_t next_hole;
static struct range stack_in_use;
static bool stack_is_private;

static pid_t (*next_bare_fork)(void);
static bool is_registered;
static bool is_watching; /* never, if the library has stepped aside */

static void copy_stack(void)
{
	stack_is_private = pages_make_private(&stack_in_use);
}

/*
 * A coroutine's stack may come from malloc, and the child needs it before its
 * handler runs. It is copied from another stack, so that it holds still.
 */
static bool secure_stack(void)
{
	static char spare_stack[64 << 10];
	static ucontext_t here, there;
	char *frame = __builtin_frame_address(0);
	struct segment *segment = segment_of(frame);

	if (!segment || segment->is_inherited)
		return true;
	stack_in_use = runs_around(segment, frame, STACK_REACH);
	if (getcontext(&there))
		return false;
	there.uc_stack =
		(stack_t){.ss_sp = spare_stack, .ss_size = sizeof(spare_stack)};
	there.uc_link = &here;
	makecontext(&there, copy_stack, 0);
	return !swapcontext(&here, &there) && stack_is_private;
}

static bool copy_to_snapshot(const struct range *range)
{
	struct segment *segment = range->segment;

	return pages_copy(range,
			  segment->snapshot + (range->start - segment->base),
			  &next_hole);
}

/* Even an empty segment has one, so that its address stays taken in a child. */
static bool take_snapshots(void)
{
	struct segment *segment;

	for (size_t i = 0; (segment = segment_at(i)); i++) {
		if (segment->is_inherited)
			continue;
		next_hole = 0;
		segment->snapshot = map_blank(segment->len);
		if (!segment->snapshot ||
		    !runs_visit(segment, copy_to_snapshot))
			return false;
	}
	return true;
}

static void before_fork(void)
{
	int saved = errno;

	if (!is_watching)
		return;
	pthread_mutex_lock(&one_fork);
	runs_pause(true);
	is_copied = secure_stack() && take_snapshots();
	errno = saved;
}

static void in_parent(void)
{
	struct segment *segment;

	if (!is_watching)
		return;
	for (size_t i = 0; (segment = segment_at(i)); i++) {
		if (segment->snapshot)
			syscall(SYS_munmap, segment->snapshot, segment->len);
		segment->snapshot = NULL;
	}
	runs_pause(false);
	pthread_mutex_unlock(&one_fork);
}

static bool inherit(struct segment *segment)
{
	struct range all = {segment, segment->base,
			    segment->base + segment->len};
	char *copy = segment->snapshot;

	if (segment_fd(segment) >= 0)
		syscall(SYS_close, segment->fd);
	segment->snapshot = NULL;
	segment->is_inherited = true;
	return pages_replace(&all, copy);
}

static void in_child(void)
{
	struct segment *segment;
	int saved = errno;

	if (!is_watching)
		return;
	for (size_t i = 0; is_copied && (segment = segment_at(i)); i++)
		is_copied = segment->is_inherited || inherit(segment);
	if (!is_copied) {
		print_error("no memory for a forked child's copy of the heap; "
			    "raise "
			    "the memory limit, or run without --heap");
		_exit(127);
	}
	runs_start_over();
	one_fork = (pthread_mutex_t) PTHREAD_MUTEX_INITIALIZER;
	errno = saved;
}

/* A sanitizer gets here as it starts, when it could not serve pthread_once. */
static void register_handlers(void)
{
	static atomic_flag is_tried = ATOMIC_FLAG_INIT;

	/* Relaxed: the first call is at the latest our constructor's. */
	if (!atomic_flag_test_and_set_explicit(&is_tried, memory_order_relaxed))
		is_registered = !next()->register_atfork(before_fork, in_parent,
							 in_child, NULL);
}

bool fork_watch(void)
{
	register_handlers();
	is_watching = is_registered;
	return is_watching;
}

EXPORT int __register_atfork(void (*prepare)(void), void (*parent)(void),
			     void (*child)(void), void *library);
EXPORT pid_t _Fork(void);

/* pthread_atfork calls this, perhaps from a constructor before ours. */
int __register_atfork(void (*prepare)(void), void (*parent)(void),
		      void (*child)(void), void *library)
{
	register_handlers();
	return next()->register_atfork(prepare, parent, child, library);
}

/* Ahead of time, since _Fork is meant for signal handlers. */
__attribute__((constructor)) static void find_bare_fork(void)
{
	next_bare_fork = dlsym(RTLD_NEXT, "_Fork");
	if (!next_bare_fork)
		dlerror();
}

/* The fork that runs no handlers, in glibc since 2.34. */
pid_t _Fork(void)
{
	pid_t pid;

	if (!next_bare_fork)
		find_bare_fork();
	before_fork();
	pid = next_bare_fork();
	if (pid)
		in_parent();
	else
		in_child();
	return pid;
}
