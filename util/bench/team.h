/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_BENCH_TEAM_H
#define SMR_BENCH_TEAM_H

/* Runs a function in several processes, and ends them all if one fails. */
#include <stdbool.h>
#include <stddef.h>

#define TEAM_ERROR_SIZE 512
#define TEAM_NAME_SIZE 256

struct team_job {
	int size;
	long timeout_s; /* the longest wait for a heartbeat */
	void (*main)(int rank, void *argument);
	void *argument;
	/* Copied from the ranks' team_result() when all have succeeded. */
	void *result;
	size_t result_size;
	char error[TEAM_ERROR_SIZE];
};

/* False with the cause in job->error. No process is left in either case. */
bool team_run(struct team_job *job);

/* The rest is for the ranks. */

_Noreturn void team_fail(const char *format, ...)
	__attribute__((format(printf, 1, 2)));

void team_heartbeat(void);

/* Shared by all ranks, page-aligned, and zero at first. */
void *team_result(void);

/* Where a rank publishes its address: TEAM_NAME_SIZE shared bytes. */
char *team_name(int rank);

/* Two barriers: one sleeps, and one calls progress and yields the core. */
void team_sleep_until_all(void);
void team_poll_until_all(void (*progress)(void *), void *context);

#endif
