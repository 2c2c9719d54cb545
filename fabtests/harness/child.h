/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef FT_CHILD_H
#define FT_CHILD_H

/* Processes that a rank starts, and what a process holds of smr's. */
#include <stddef.h>
#include <sys/types.h>

#include "check.h"

/*
 * Runs body in a child, which exits without closing anything if it returns.
 * The child drives none of the caller's endpoints.
 */
pid_t ft_spawn(void (*body)(long arg), long arg);

/* Waits for a child, which must end by that signal or, given 0, succeed. */
#define ft_reap(pid, signal) FT_AT(ft_child_reap(pid, signal))

/* Sends SIGKILL to a child and reaps it. */
#define ft_slay(pid) FT_AT(ft_child_slay(pid))

/* Sends SIGSTOP to a child and waits until it has stopped. */
#define ft_freeze(pid) FT_AT(ft_child_freeze(pid))

/* Zeroed memory that children share. */
void *ft_share(size_t size);

/* How many of this process's mappings have the text in their name. */
int ft_count_mappings(const char *text);

/* How long this process's threads have waited for a core, in all. */
double ft_queued_ms(void);

/* The value of a numeric environment variable. */
long ft_setting(const char *name, long fallback);

void ft_child_judge(int status, int signal);
void ft_child_reap(pid_t pid, int signal);
void ft_child_slay(pid_t pid);
void ft_child_freeze(pid_t pid);

#endif
