/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef FT_CHECK_H
#define FT_CHECK_H

#include <stdbool.h>
#include <stdint.h>

#if defined(__clang__)
#define FT_ADDRESS_SANITIZER __has_feature(address_sanitizer)
#define FT_THREAD_SANITIZER __has_feature(thread_sanitizer)
#elif defined(__SANITIZE_ADDRESS__)
#define FT_ADDRESS_SANITIZER 1
#define FT_THREAD_SANITIZER 0
#elif defined(__SANITIZE_THREAD__)
#define FT_ADDRESS_SANITIZER 0
#define FT_THREAD_SANITIZER 1
#else
#define FT_ADDRESS_SANITIZER 0
#define FT_THREAD_SANITIZER 0
#endif

#define FT_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define FT_TEXT_(x) #x
#define FT_TEXT(x) FT_TEXT_(x)

/* Evaluates expr, with this line as the place of a failure or a timeout. */
#define FT_AT(expr) (ft_mark(__FILE__ ":" FT_TEXT(__LINE__)), expr)

#define FT_FAIL(...) FT_AT(ft_fail(__VA_ARGS__))
#define FT_CHECK(cond) ((cond) ? (void) 0 : FT_FAIL("false: %s", #cond))
#define FT_EQ(got, want) \
	FT_AT(ft_check_equal((int64_t) (got), (int64_t) (want), #got))

/* A libfabric call must give 0, or the named negative code. */
#define FT_OK(call) FT_RETURNS(call, 0)
#define FT_RETURNS(call, want) FT_AT(ft_check_return(call, want, #call))

void ft_mark(const char *place);
void ft_check_equal(int64_t got, int64_t want, const char *text);
void ft_check_return(int64_t got, int64_t want, const char *text);

/* Says what this thread is trying, such as a size; shown if it fails. */
__attribute__((format(printf, 1, 2))) void ft_note(const char *format, ...);

__attribute__((noreturn, format(printf, 1, 2))) void ft_fail(const char *format,
							     ...);

/* Ends the case as skipped, for a reason that is printed. */
__attribute__((noreturn)) void ft_skip(const char *reason);

double ft_now_ms(void);
void ft_sleep_ms(double ms);

#endif
