/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_BASE_FD_H
#define SMR_BASE_FD_H

#include <stdbool.h>
#include <stddef.h>

/*
 * Tracks every descriptor that smr keeps, among the application's own:
 *
 * - None is below 3. A program with stdio closed may still print.
 * - A program may close them all and reuse their numbers, so each use of one
 *   goes through smr_fd_own().
 * - A forked child closes them all, so that it neither keeps its parent's
 *   names bound nor hides its parent's death from peers.
 */

/* Evaluates a call that opens a descriptor. Gives it, or a negative errno. */
#define SMR_FD_OPEN(call) (smr_fd_begin_open(), smr_fd_finish_open(call))

void smr_fd_hold_forks(void);
void smr_fd_allow_forks(void);

/* These bracket a call that opens descriptors, and their smr_fd_adopt(). */
void smr_fd_begin_open(void);
void smr_fd_end_open(void);

/* Lists fd, perhaps under another number. Closes it on failure. */
int smr_fd_adopt(int fd);
int smr_fd_finish_open(int fd);

/* Gives fd if it is still ours, or -1 so that a call fails with EBADF. */
int smr_fd_own(int fd);

/*
 * A sleeper checks this often that its descriptor is still ours. If it is not,
 * no wake-up will come, and the sleeper polls at the shorter interval.
 */
#define SMR_SLEEP_MS 1000u
#define SMR_BLIND_SLEEP_MS 10u

/* Does nothing for a negative fd. */
void smr_fd_close(int fd);

/* Makes an eventfd readable, and unreadable again. */
void smr_eventfd_raise(int fd);
void smr_eventfd_clear(int fd);

/* How many forks lie between this process and the first to open anything. */
unsigned smr_fork_depth(void);

/* An anonymous file that cannot shrink, so that no access raises SIGBUS. */
int smr_memfd_create(const char *label, size_t size);
int smr_memfd_grow(int fd, size_t size);

/* Gives a range its pages now, or -ENOMEM. */
int smr_memfd_commit(int fd, size_t offset, size_t len);

/* Frees a range's pages. False if they stay as they were. */
bool smr_memfd_decommit(int fd, size_t offset, size_t len);

/* Maps shared memory, left out of core files. NULL, with errno, on failure. */
void *smr_map_shared(int fd, size_t offset, size_t size, int protection);

/* The size of a peer's file; -EPROTO unless it is sealed against shrinking. */
int smr_memfd_size(int fd, size_t *size);

/* strerror, plus the limit to raise where the error means that one was hit. */
const char *smr_explain(int err);

#endif
