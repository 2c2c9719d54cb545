/* SPDX-License-Identifier: BSD-2-Clause */
#include "check.h"

#include <errno.h>
#include <inttypes.h>
#include <rdma/fi_errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "board.h"
#include "case.h"

static _Thread_local const char *last_place = "start";
static _Thread_local char note[128];

void ft_mark(const char *place)
{
	last_place = place;
	/* Relaxed: a hint for the runner, with no data behind it. */
	atomic_store_explicit(&ft_board->rank[ft_rank].place, place,
			      memory_order_relaxed);
}

void ft_note(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(note, sizeof(note), format, args);
	va_end(args);
}

void ft_fail(const char *format, ...)
{
	char message[512];
	va_list args;

	va_start(args, format);
	vsnprintf(message, sizeof(message), format, args);
	va_end(args);
	printf("  rank %d, %s: %s%s%s\n", ft_rank, last_place, note,
	       *note ? ": " : "", message);
	_exit(FT_EXIT_FAILED);
}

void ft_skip(const char *reason)
{
	printf("  rank %d skips: %s\n", ft_rank, reason);
	_exit(FT_EXIT_SKIPPED);
}

void ft_check_equal(int64_t got, int64_t want, const char *text)
{
	if (got != want)
		ft_fail("%s is %" PRId64 " (%#" PRIx64 "), not %" PRId64
			" (%#" PRIx64 ")",
			text, got, got, want, want);
}

static const char *return_text(int64_t value)
{
	return value > 0 ? "a count" : fi_strerror((int) -value);
}

void ft_check_return(int64_t got, int64_t want, const char *text)
{
	if (got != want)
		ft_fail("%s gave %" PRId64 " (%s), not %" PRId64 " (%s)", text,
			got, return_text(got), want, return_text(want));
}

double ft_now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

void ft_sleep_ms(double ms)
{
	long ns = (long) (ms * 1e6);
	struct timespec left = {ns / 1000000000, ns % 1000000000};

	while (nanosleep(&left, &left) && errno == EINTR)
		;
}
