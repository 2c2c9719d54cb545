/* SPDX-License-Identifier: BSD-2-Clause */
/* Under the preloaded library, a forked child has a private copy. */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <ucontext.h>

#include "preloaded.h"

#define LEN (2 * MIB)
#define STACK_LEN (256 * KIB)
#define FORKS 30

static char *buf;
static int go[2];

/* Relaxed: joining the threads orders all else. */
static atomic_bool is_over;

static bool goes_on(void)
{
	return !atomic_load_explicit(&is_over, memory_order_relaxed);
}

static void end_threads(const pthread_t *threads, int count)
{
	atomic_store_explicit(&is_over, true, memory_order_relaxed);
	for (int i = 0; i < count; i++)
		FT_OK(pthread_join(threads[i], NULL));
}

static void verify_and_overwrite(long seed)
{
	ft_verify(buf, LEN, seed);
	ft_fill(buf, LEN, 99);
}

static void verify_later(long seed)
{
	char byte;

	FT_EQ(read(go[0], &byte, 1), 1);
	FT_EQ(open_files(), 0);
	check_replacements();
	verify_and_overwrite(seed);
}

static pid_t bare_fork(void (*body)(long arg), long arg)
{
	pid_t (*call)(void) = dlsym(RTLD_DEFAULT, "_Fork");
	pid_t pid;

	if (!dlvsym(RTLD_DEFAULT, "posix_spawn_file_actions_addclosefrom_np",
		    "GLIBC_2.34"))
		ft_skip("this libc has no _Fork");
	pid = call();
	if (pid)
		return pid;
	body(arg);
	_exit(0);
}

enum way {
	PLAIN,
	BARE,
	CLOSED
};

static void copy_is_private(void)
{
	pid_t child;

	FT_OK(pipe(go));
	buf = served_payload(LEN, 1);
	if (ft_arg == CLOSED)
		replace_descriptors();
	child = (ft_arg == BARE ? bare_fork : ft_spawn)(verify_later, 1);
	ft_fill(buf, LEN, 2);
	FT_EQ(write(go[1], "", 1), 1);
	ft_reap(child, 0);
	ft_verify(buf, LEN, 2);
	FT_CHECK(is_served(buf));

	child = ft_spawn(verify_later, 2);
	free(buf);
	malloc_trim(0);
	FT_EQ(write(go[1], "", 1), 1);
	ft_reap(child, 0);
}

static void descend(long depth)
{
	char *inherited = buf;

	free(served_payload(64 * KIB, 0));
	ft_verify(inherited, LEN, depth);
	FT_CHECK(malloc_usable_size(inherited) >= LEN);
	buf = realloc(inherited, LEN + MIB);
	FT_CHECK(is_served(buf));
	ft_verify(buf, LEN, depth);
	ft_fill(buf, LEN, depth + 1);
	if (depth < 3)
		ft_reap(ft_spawn(descend, depth + 1), 0);
	ft_verify(buf, LEN, depth + 1);
	free(buf);
}

static void generations(void)
{
	free(served_payload(64 * KIB, 0));
	buf = served_payload(LEN, 0);
	ft_reap(ft_spawn(descend, 0), 0);
	ft_verify(buf, LEN, 0);
}

static void check_sparse(long anon_kib)
{
	FT_CHECK(ft_status_kib("RssAnon:") < anon_kib + 64 * 1024L);
	for (size_t i = 0; i < 8; i++)
		FT_CHECK(buf[i * 64 * MIB] == 1 && !buf[i * 64 * MIB + PAGE]);
}

static void untouched_is_not_copied(void)
{
	long before;

	buf = calloc(512, MIB);
	for (size_t i = 0; i < 8; i++)
		buf[i * 64 * MIB] = 1;
	before = held_kib();
	ft_reap(ft_spawn(check_sparse, ft_status_kib("RssAnon:")), 0);
	FT_EQ(held_kib(), before);
}

static char *scattered[300];

static void check_scattered(long unused)
{
	for (size_t i = 0; i < FT_COUNT(scattered); i++) {
		if (i % 3 == 1)
			ft_verify(scattered[i], 20000, i);
		else if (scattered[i])
			FT_CHECK(is_zero(scattered[i], 20000));
	}
}

static void gaps_between_buffers(void)
{
	for (size_t i = 0; i < FT_COUNT(scattered); i++) {
		scattered[i] = calloc(1, 20000);
		if (i % 3 == 1 || i % 2)
			ft_fill(scattered[i], 20000, i);
	}
	for (size_t i = 1; i < FT_COUNT(scattered); i += 2) {
		if (i % 3 != 1) {
			free(scattered[i]);
			scattered[i] = NULL;
		}
	}
	ft_reap(ft_spawn(check_scattered, 0), 0);
}

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static long version, handled_version;
static bool is_guarded;

static void lock(void)
{
	if (is_guarded)
		pthread_mutex_lock(&mutex);
}

static void unlock(void)
{
	if (is_guarded)
		pthread_mutex_unlock(&mutex);
}

static void unlock_in_child(void)
{
	if (is_guarded)
		memcpy(&handled_version, buf + LEN, sizeof(long));
	unlock();
}

/* Runs before any library's constructor, so these handlers are the first. */
static void register_early(int argc, char **argv, char **env)
{
	if (!FT_SANITIZED)
		pthread_atfork(lock, unlock, unlock_in_child);
}

__attribute__((section(".preinit_array"),
	       used)) static void (*early)(int argc, char **argv,
					   char **env) = register_early;

static void *rewrite(void *unused)
{
	while (goes_on()) {
		lock();
		ft_fill(buf, LEN, ++version);
		memcpy(buf + LEN, &version, sizeof(long));
		unlock();
		ft_sleep_ms(0.2);
	}
	return NULL;
}

/* Allocates while it holds a stream's lock, for which flush() waits. */
static void *read_long_lines(void *unused)
{
	static char text[64 * KIB];

	memset(text, 'x', sizeof(text));
	while (goes_on()) {
		FILE *stream = fmemopen(text, sizeof(text), "r");
		char *line = NULL;
		size_t size = 0;

		FT_EQ(getline(&line, &size, stream), sizeof(text));
		free(line);
		fclose(stream);
	}
	return NULL;
}

/* Holds the lock of all streams, for which fork waits. */
static void *flush(void *unused)
{
	while (goes_on()) {
		fflush(NULL);
		ft_sleep_ms(0.05);
	}
	return NULL;
}

static void check_version(long unused)
{
	FT_EQ(handled_version, version);
	verify_and_overwrite(version);
	free(served_payload(MIB, 1));
}

static void *fork_often(void *unused)
{
	for (int i = 0; i < FORKS / 2; i++)
		ft_reap(ft_spawn(check_version, 0), 0);
	return NULL;
}

static void beside_threads(void)
{
	void *(*bodies[])(void *) = {fork_often, rewrite, read_long_lines,
				     flush};
	pthread_t threads[FT_COUNT(bodies)];

	is_guarded = true;
	buf = served_payload(LEN + PAGE, 0);
	memset(buf + LEN, 0, PAGE);
	for (size_t i = 0; i < FT_COUNT(bodies); i++)
		FT_OK(pthread_create(&threads[i], NULL, bodies[i], NULL));
	fork_often(NULL);
	end_threads(threads, FT_COUNT(bodies));
}

static void fork_here(void)
{
	volatile long local = 5;
	pid_t child = fork();

	if (!child) {
		FT_EQ(local, 5);
		local = 6;
		verify_and_overwrite(1);
		_exit(0);
	}
	ft_reap(child, 0);
	FT_EQ(local, 5);
	ft_verify(buf, LEN, 1);
}

static void *fork_and_linger(void *unused)
{
	char byte;

	fork_here();
	FT_EQ(read(go[0], &byte, 1), 1);
	return NULL;
}

static void thread_stack_from_malloc(void)
{
	char *stack = served_payload(STACK_LEN, 2);
	pthread_attr_t attr;
	pthread_t thread;

	FT_OK(pipe(go));
	buf = served_payload(LEN, 1);
	FT_OK(pthread_attr_init(&attr));
	FT_OK(pthread_attr_setstack(&attr, stack + 64, STACK_LEN - 64));
	FT_OK(pthread_create(&thread, &attr, fork_and_linger, NULL));
	fork_here();
	FT_EQ(write(go[1], "", 1), 1);
	FT_OK(pthread_join(thread, NULL));
	free(stack);
	free(served_payload(STACK_LEN, 3));
}

static void coroutine_stack_from_malloc(void)
{
	ucontext_t here, there;

	buf = served_payload(LEN, 1);
	FT_OK(getcontext(&there));
	there.uc_stack = (stack_t){.ss_sp = served_payload(STACK_LEN, 2),
				   .ss_size = STACK_LEN};
	there.uc_link = &here;
	makecontext(&there, fork_here, 0);
	FT_OK(swapcontext(&here, &there));
	free(there.uc_stack.ss_sp);
}

static void touch_guard(long unused)
{
	ft_limit(RLIMIT_CORE, 0);
	signal(SIGSEGV, SIG_DFL);
	*(volatile char *) (buf + PAGE) = 0;
}

static void lift_guard(long unused)
{
	FT_OK(mprotect(buf + PAGE, PAGE, PROT_READ | PROT_WRITE));
	verify_and_overwrite(1);
}

static void guard_page(void)
{
	buf = served_payload(LEN, 1);
	FT_OK(mprotect(buf + PAGE, PAGE, PROT_NONE));
	if (ft_arg == CLOSED)
		replace_descriptors();
	ft_reap(ft_spawn(touch_guard, 0), SIGSEGV);
	ft_reap(ft_spawn(lift_guard, 0), 0);
	free(buf);
	memset(buf = malloc(LEN), 0, LEN);
}

/* A copy would show in the peak of resident memory, as that for fork does. */
static void spawning_copies_nothing(void)
{
	char *const argv[] = {"true", NULL};
	long peak_kib;
	pid_t child;

	buf = served_payload(64 * MIB, 1);
	peak_kib = ft_status_kib("VmHWM:");
	FT_OK(system("true"));
	FT_OK(posix_spawnp(&child, "true", NULL, NULL, argv, environ));
	ft_reap(child, 0);
	FT_CHECK(ft_status_kib("VmHWM:") < peak_kib + 16 * 1024L);
	ft_reap(ft_spawn(verify_and_overwrite, 1), 0);
	FT_CHECK(ft_status_kib("VmHWM:") > peak_kib + 48 * 1024L);
	FT_CHECK(ft_status_kib("VmRSS:") < peak_kib + 16 * 1024L);
}

#define ALONE(function) FT_CASE(function), .ranks = 1
#define WAY(label, function, way) \
	.name = label, .run = function, .ranks = 1, .arg = way

static const struct ft_case cases[] = {
	{ALONE(copy_is_private)},
	{WAY("without_handlers", copy_is_private, BARE)},
	{WAY("descriptors_replaced", copy_is_private, CLOSED)},
	{ALONE(generations)},
	{ALONE(untouched_is_not_copied)},
	{ALONE(gaps_between_buffers)},
	{ALONE(beside_threads)},
	{ALONE(thread_stack_from_malloc)},
	{ALONE(coroutine_stack_from_malloc)},
	{ALONE(guard_page)},
	{WAY("guard_page_descriptors_replaced", guard_page, CLOSED)},
	{ALONE(spawning_copies_nothing)},
};

PRELOADED_MAIN(cases)
