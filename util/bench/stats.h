/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_BENCH_STATS_H
#define SMR_BENCH_STATS_H

#include <stddef.h>
#include <stdint.h>
#include <time.h>

static inline uint64_t stats_now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t) now.tv_sec * 1000000000 + (uint64_t) now.tv_nsec;
}

/* Sorts the values in place. NAN if there are none. */
double stats_quantile(double *values, size_t count, double fraction);

static inline double stats_median(double *values, size_t count)
{
	return stats_quantile(values, count, 0.5);
}

#endif
