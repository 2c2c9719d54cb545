/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef FT_SIDE_H
#define FT_SIDE_H

/*
 * A channel between ranks that does not use the provider. A call drives
 * progress while it waits; its _idle twin sleeps and makes no libfabric call.
 */
#include <stddef.h>
#include <sys/types.h>

#include "check.h"

#define FT_TELL_MAX 256
#define FT_SCRATCH_SIZE 65536

enum ft_waiting {
	FT_DRIVING,
	FT_IDLE
};

/* Ranks that have returned or died are not waited for. */
#define ft_barrier() FT_AT(ft_side_barrier(FT_DRIVING))
#define ft_barrier_idle() FT_AT(ft_side_barrier(FT_IDLE))

/* One note may be under way from a rank to another; a second one waits. */
#define ft_tell(to, bytes, len) FT_AT(ft_side_tell(to, bytes, len))
#define ft_hear(from, bytes, len) \
	FT_AT(ft_side_hear(from, bytes, len, FT_DRIVING))
#define ft_hear_idle(from, bytes, len) \
	FT_AT(ft_side_hear(from, bytes, len, FT_IDLE))

/* Collective: all[] receives len bytes from each rank, in rank order. */
#define ft_allgather(mine, all, len) FT_AT(ft_side_allgather(mine, all, len))

void ft_side_barrier(enum ft_waiting waiting);
void ft_side_tell(int to, const void *bytes, size_t len);
void ft_side_hear(int from, void *bytes, size_t len, enum ft_waiting waiting);
void ft_side_allgather(const void *mine, void *all, size_t len);

/* FT_SCRATCH_SIZE bytes that all ranks share, zero when the case starts. */
void *ft_scratch(void);

pid_t ft_pid(int rank);

/* From now on it is no failure if a signal ends that rank. */
void ft_allow_death(int rank);

/* Sleeps until that rank's process has exited and been reaped. */
void ft_await_exit(int rank);

/*
 * Waits until every thread of that rank, other than the caller, is asleep in
 * the kernel, or the rank has finished. A thread that spins keeps it waiting.
 */
#define ft_await_asleep(rank) FT_AT(ft_side_await_asleep(rank))
void ft_side_await_asleep(int rank);

/* Sends SIGKILL to a rank, and waits for its exit. */
void ft_kill(int rank);

#endif
