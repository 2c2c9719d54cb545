/* SPDX-License-Identifier: BSD-2-Clause */
#include "bench/team.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "util/compiler.h"

#define TICK_NS 250000000

/* Follows the job's result in one shared mapping. */
struct board {
	pthread_barrier_t barrier;
	_Atomic uint64_t heartbeats;
	_Atomic uint64_t arrivals;
	atomic_bool failed;
	char error[TEAM_ERROR_SIZE];
	char names[][TEAM_NAME_SIZE];
};

static struct {
	struct team_job *job;
	char *mapping;
	struct board *board;
	pid_t *pids; /* 0 once reaped */
	int running;
	uint64_t meetings;
} team;

__attribute__((format(printf, 1, 0))) static void
record_failure(const char *format, va_list args)
{
	/* Picks the first to fail. The text is read once all have exited. */
	if (!atomic_exchange_explicit(&team.board->failed, true,
				      memory_order_relaxed))
		vsnprintf(team.board->error, TEAM_ERROR_SIZE, format, args);
}

void team_fail(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	record_failure(format, args);
	va_end(args);
	/* Unlike _exit(), lets a provider remove its files. */
	exit(EXIT_FAILURE);
}

__attribute__((format(printf, 1, 2))) static bool give_up(const char *format,
							  ...)
{
	va_list args;

	va_start(args, format);
	record_failure(format, args);
	va_end(args);
	return false;
}

void team_heartbeat(void)
{
	/* Only a count: it publishes nothing. */
	atomic_fetch_add_explicit(&team.board->heartbeats, 1,
				  memory_order_relaxed);
}

void *team_result(void)
{
	return team.mapping;
}

char *team_name(int rank)
{
	return team.board->names[rank];
}

void team_sleep_until_all(void)
{
	team_heartbeat();
	pthread_barrier_wait(&team.board->barrier);
}

void team_poll_until_all(void (*progress)(void *), void *context)
{
	uint64_t everyone = ++team.meetings * (uint64_t) team.job->size;

	team_heartbeat();
	/* Pairs with the other ranks' acquire below. */
	atomic_fetch_add_explicit(&team.board->arrivals, 1,
				  memory_order_release);
	while (atomic_load_explicit(&team.board->arrivals,
				    memory_order_acquire) < everyone) {
		progress(context);
		sched_yield();
	}
}

static bool start_ranks(const sigset_t *mask)
{
	pid_t parent = getpid();

	fflush(NULL);
	for (int rank = 0; rank < team.job->size; rank++) {
		pid_t pid = fork();

		if (pid < 0)
			return give_up("cannot start rank %d: %s", rank,
				       strerror(errno));
		if (!pid) {
			signal(SIGTERM, SIG_DFL);
			sigprocmask(SIG_SETMASK, mask, NULL);
			prctl(PR_SET_PDEATHSIG, SIGTERM);
			if (getppid() == parent)
				team.job->main(rank, team.job->argument);
			_exit(EXIT_SUCCESS);
		}
		team.pids[rank] = pid;
		team.running++;
	}
	return true;
}

/* Collects the ranks that have ended. False if one of them failed. */
static bool reap_ranks(void)
{
	bool ok = true;
	int status;

	for (int rank = 0; rank < team.job->size; rank++) {
		if (!team.pids[rank] ||
		    waitpid(team.pids[rank], &status, WNOHANG) <= 0)
			continue;
		team.pids[rank] = 0;
		team.running--;
		if (WIFSIGNALED(status))
			ok = give_up("rank %d died: %s", rank,
				     strsignal(WTERMSIG(status)));
		else if (WEXITSTATUS(status))
			ok = give_up("rank %d exited with status %d", rank,
				     WEXITSTATUS(status));
	}
	return ok;
}

/* Sleeps until a rank ends. Returns true if a whole tick passed instead. */
static bool tick(const sigset_t *child_signal)
{
	struct timespec pause = {.tv_nsec = TICK_NS};

	return sigtimedwait(child_signal, NULL, &pause) < 0 && errno == EAGAIN;
}

static bool watch_ranks(const sigset_t *child_signal)
{
	long limit = team.job->timeout_s * (1000000000 / TICK_NS), quiet = 0;
	uint64_t seen = 0;

	while (team.running) {
		uint64_t beats;

		quiet += tick(child_signal);
		if (!reap_ranks())
			return false;
		beats = atomic_load_explicit(&team.board->heartbeats,
					     memory_order_relaxed);
		if (beats != seen)
			quiet = 0;
		seen = beats;
		if (quiet >= limit)
			return give_up("no progress for %ld s; if the test is "
				       "only slow, raise --timeout",
				       team.job->timeout_s);
	}
	return true;
}

/* SIGTERM comes first, since some providers remove their files on it. */
static void stop_ranks(const sigset_t *child_signal)
{
	for (int number = SIGTERM; team.running; number = SIGKILL) {
		for (int rank = 0; rank < team.job->size; rank++) {
			if (team.pids[rank])
				kill(team.pids[rank], number);
		}
		do
			reap_ranks();
		while (team.running && !tick(child_signal));
	}
}

static bool run_ranks(void)
{
	pthread_barrierattr_t shared;
	sigset_t child_signal, mask;
	bool ok;

	pthread_barrierattr_init(&shared);
	pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
	pthread_barrier_init(&team.board->barrier, &shared,
			     (unsigned int) team.job->size);
	pthread_barrierattr_destroy(&shared);

	/* An inherited SIG_IGN would discard the ranks' exit statuses. */
	signal(SIGCHLD, SIG_DFL);
	sigemptyset(&child_signal);
	sigaddset(&child_signal, SIGCHLD);
	sigprocmask(SIG_BLOCK, &child_signal, &mask);
	ok = start_ranks(&mask) && watch_ranks(&child_signal);
	stop_ranks(&child_signal);
	sigprocmask(SIG_SETMASK, &mask, NULL);
	return ok;
}

bool team_run(struct team_job *job)
{
	size_t board_at = align_up(job->result_size, 2 * CACHE_LINE);
	size_t size = board_at + sizeof(struct board) +
		      (size_t) job->size * TEAM_NAME_SIZE;
	pid_t pids[job->size];
	bool ok;

	team.mapping = mmap(NULL, size, PROT_READ | PROT_WRITE,
			    MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (team.mapping == MAP_FAILED) {
		snprintf(job->error, TEAM_ERROR_SIZE,
			 "cannot map shared memory: %s", strerror(errno));
		return false;
	}
	team.job = job;
	team.board = (void *) (team.mapping + board_at);
	team.pids = memset(pids, 0, sizeof(pids));
	ok = run_ranks();
	team.pids = NULL;
	memcpy(job->error, team.board->error, TEAM_ERROR_SIZE);
	if (ok && job->result)
		memcpy(job->result, team.mapping, job->result_size);
	munmap(team.mapping, size);
	return ok;
}
