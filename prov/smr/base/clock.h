/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_BASE_CLOCK_H
#define SMR_BASE_CLOCK_H

#include <stdint.h>
#include <time.h>
#include <unistd.h>

#include "util/cancel.h"

/* Time, deadlines and sleeps, in nanoseconds unless a name says otherwise. */

#define SMR_USEC UINT64_C(1000)
#define SMR_MSEC (1000 * SMR_USEC)
#define SMR_SEC (1000 * SMR_MSEC)
#define SMR_NEVER UINT64_MAX

/* Monotonic nanoseconds. */
static inline uint64_t smr_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t) now.tv_sec * SMR_SEC + (uint64_t) now.tv_nsec;
}

static inline void smr_sleep_us(unsigned microseconds)
{
	DEFER_CANCEL();

	usleep(microseconds);
}

/* Prepares a condition variable whose deadlines are times of smr_now(). */
static inline void smr_cond_init(pthread_cond_t *cond)
{
	pthread_condattr_t attr;

	pthread_condattr_init(&attr);
	pthread_condattr_setclock(&attr, CLOCK_MONOTONIC);
	pthread_cond_init(cond, &attr);
	pthread_condattr_destroy(&attr);
}

static inline struct timespec smr_timespec(uint64_t ns)
{
	return (struct timespec){(time_t) (ns / SMR_SEC),
				 (long) (ns % SMR_SEC)};
}

/* When a timeout in milliseconds ends; a negative one never does. */
static inline uint64_t smr_deadline(int timeout)
{
	return timeout < 0 ? SMR_NEVER : smr_now() + timeout * SMR_MSEC;
}

/* What is left until a deadline, rounded up, in the form that poll takes. */
static inline int smr_timeout(uint64_t deadline)
{
	uint64_t now = smr_now();

	if (deadline == SMR_NEVER)
		return -1;
	return now < deadline ? (int) ((deadline - now - 1) / SMR_MSEC + 1) : 0;
}

#endif
