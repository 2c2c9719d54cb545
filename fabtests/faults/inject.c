/* SPDX-License-Identifier: BSD-2-Clause */
/* The plugin's side of faults.h. The linker's --wrap sends calls here. */
#include <dirent.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "base/fault.h"
#include "faults.h"
#include "util/compiler.h"

static const struct action {
	const char *name;
	int signal;
	unsigned passages;
} actions[] = {
	{"kill", SIGKILL, 1},
	{"stop", SIGSTOP, 1},
	{"fail", 0, 1},
	{"jam", 0, 1 + FAULTS_JAM_CALLS},
};

static struct {
	const struct action *action; /* NULL if there is no plan */
	char name[48];
	unsigned first;
	atomic_uint passages; /* relaxed: it locks no data */
} plan;

__attribute__((constructor)) static void rearm(void)
{
	const char *text = getenv("SMR_FAULT");
	char action[8];
	int end = 0;

	memset(&plan, 0, sizeof(plan));
	if (!text)
		return;
	if (sscanf(text, "%7[a-z]:%47[^:]:%n", action, plan.name, &end) == 2)
		plan.first = strtoul(text + end, NULL, 10);
	for (size_t i = 0; i < ARRAY_SIZE(actions) && plan.first; i++)
		if (!strcmp(action, actions[i].name))
			plan.action = &actions[i];
	if (!plan.action) {
		fputs("SMR_FAULT must be kill, stop, fail or jam, then "
		      ":NAME:N\n",
		      stderr);
		abort();
	}
}

static bool has_struck(void)
{
	return plan.action &&
	       atomic_load_explicit(&plan.passages, memory_order_relaxed) >=
		       plan.first;
}

/* True if the call is to fail. */
static bool pass(const char *name)
{
	unsigned passage;

	if (!plan.action || strcmp(name, plan.name) != 0)
		return false;
	passage = 1 + atomic_fetch_add_explicit(&plan.passages, 1,
						memory_order_relaxed);
	if (passage - plan.first >= plan.action->passages)
		return false;
	if (plan.action->signal)
		raise(plan.action->signal);
	return !plan.action->signal;
}

void smr_fault_point(const char *name)
{
	pass(name);
}

#define DECLARE(type, name, params)            \
	type __real_##name params;             \
	type __wrap_##name params;             \
	static const char *const name##_listed \
		__attribute__((used, section("smr_calls"))) = #name

#define WRAP(type, name, params, args, failure, err) \
	DECLARE(type, name, params);                 \
	type __wrap_##name params                    \
	{                                            \
		if (!pass(#name))                    \
			return __real_##name args;   \
		errno = err;                         \
		return failure;                      \
	}

#define CMA_PARAMS                                        \
	(pid_t a, const struct iovec *b, unsigned long c, \
	 const struct iovec *d, unsigned long e, unsigned long f)

/* Makefile.include has the same names. */
/* clang-format off */
WRAP(void *, malloc, (size_t a), (a), NULL, ENOMEM)
WRAP(void *, calloc, (size_t a, size_t b), (a, b), NULL, ENOMEM)
WRAP(void *, realloc, (void *a, size_t b), (a, b), NULL, ENOMEM)
WRAP(void *, reallocarray, (void *a, size_t b, size_t c), (a, b, c),
     NULL, ENOMEM)
WRAP(void *, aligned_alloc, (size_t a, size_t b), (a, b), NULL, ENOMEM)
WRAP(char *, strdup, (const char *a), (a), NULL, ENOMEM)
WRAP(void *, mmap, (void *a, size_t b, int c, int d, int e, off_t f),
     (a, b, c, d, e, f), MAP_FAILED, ENOMEM)
WRAP(int, madvise, (void *a, size_t b, int c), (a, b, c), -1, ENOMEM)
WRAP(int, memfd_create, (const char *a, unsigned b), (a, b), -1, EMFILE)
WRAP(int, ftruncate, (int a, off_t b), (a, b), -1, ENOMEM)
WRAP(int, fallocate, (int a, int b, off_t c, off_t d), (a, b, c, d),
     -1, EOPNOTSUPP)
WRAP(int, posix_fallocate, (int a, off_t b, off_t c), (a, b, c), ENOSPC, ENOSPC)
WRAP(ssize_t, pwrite, (int a, const void *b, size_t c, off_t d), (a, b, c, d),
     -1, ENOSPC)
WRAP(int, fstat, (int a, struct stat *b), (a, b), -1, ENOMEM)
WRAP(int, flock, (int a, int b), (a, b), -1, ENOLCK)
WRAP(DIR *, opendir, (const char *a), (a), NULL, EMFILE)
WRAP(FILE *, fopen, (const char *a, const char *b), (a, b), NULL, EMFILE)
WRAP(int, pipe2, (int *a, int b), (a, b), -1, EMFILE)
WRAP(int, socket, (int a, int b, int c), (a, b, c), -1, EMFILE)
WRAP(int, bind, (int a, const void *b, socklen_t c), (a, b, c), -1, ENOMEM)
WRAP(int, listen, (int a, int b), (a, b), -1, ENOMEM)
WRAP(int, connect, (int a, const void *b, socklen_t c), (a, b, c), -1, ENOMEM)
WRAP(int, accept4, (int a, void *b, socklen_t *c, int d), (a, b, c, d),
     -1, EMFILE)
WRAP(int, getsockopt, (int a, int b, int c, void *d, socklen_t *e),
     (a, b, c, d, e), -1, ENOBUFS)
WRAP(ssize_t, sendmsg, (int a, const struct msghdr *b, int c), (a, b, c),
     -1, ENOBUFS)
WRAP(ssize_t, recvmsg, (int a, struct msghdr *b, int c), (a, b, c), -1, ENOMEM)
WRAP(ssize_t, sendto,
     (int a, const void *b, size_t c, int d, const void *e, socklen_t f),
     (a, b, c, d, e, f), -1, ENOBUFS)
WRAP(int, eventfd, (unsigned a, int b), (a, b), -1, EMFILE)
WRAP(int, epoll_create1, (int a), (a), -1, EMFILE)
WRAP(int, epoll_wait, (int a, struct epoll_event *b, int c, int d),
     (a, b, c, d), -1, EINTR)
WRAP(ssize_t, getrandom, (void *a, size_t b, unsigned c), (a, b, c), -1, ENOSYS)
WRAP(ssize_t, process_vm_readv, CMA_PARAMS, (a, b, c, d, e, f), -1, ENOMEM)
WRAP(ssize_t, process_vm_writev, CMA_PARAMS, (a, b, c, d, e, f), -1, EPERM)
WRAP(int, pthread_create,
     (pthread_t *a, const pthread_attr_t *b, void *(*c)(void *), void *d),
     (a, b, c, d), EAGAIN, EAGAIN)
/* clang-format on */

/* Removal cannot fail. */
DECLARE(int, epoll_ctl, (int epoll, int op, int fd, struct epoll_event *event));
int __wrap_epoll_ctl(int epoll, int op, int fd, struct epoll_event *event)
{
	if (op == EPOLL_CTL_DEL || !pass("epoll_ctl"))
		return __real_epoll_ctl(epoll, op, fd, event);
	errno = ENOSPC;
	return -1;
}

/* Linux's calling conventions allow reading arguments that were not given. */
#define WRAP_VARIADIC(type, name, first_type, spared, err)                  \
	DECLARE(type, name, (first_type first, ...));                       \
	__attribute__((no_sanitize("address")))                             \
	type __wrap_##name(first_type first, ...)                           \
	{                                                                   \
		long arg[6];                                                \
		va_list args;                                               \
                                                                            \
		if (!(spared) && pass(#name)) {                             \
			errno = err;                                        \
			return -1;                                          \
		}                                                           \
		va_start(args, first);                                      \
		for (size_t i = 0; i < ARRAY_SIZE(arg); i++)                \
			arg[i] = va_arg(args, long);                        \
		va_end(args);                                               \
		return __real_##name(first, arg[0], arg[1], arg[2], arg[3], \
				     arg[4], arg[5]);                       \
	}

WRAP_VARIADIC(int, open, const char *, false, EMFILE)
WRAP_VARIADIC(int, fcntl, int, false, EMFILE)
WRAP_VARIADIC(long, syscall, long, first == SYS_gettid, EPERM)

extern const char *const __start_smr_points[], *const __stop_smr_points[];
extern const char *const __start_smr_calls[], *const __stop_smr_calls[];

__attribute__((visibility("default"))) const struct faults smr_faults = {
	.points = __start_smr_points,
	.points_end = __stop_smr_points,
	.calls = __start_smr_calls,
	.calls_end = __stop_smr_calls,
	.rearm = rearm,
	.has_struck = has_struck,
};
