/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_BASE_FD_H
#define SMR_BASE_FD_H

#include <stddef.h>

/*
 * Every descriptor that smr opens is listed here, and a forked child closes
 * them all: it must hold none of its parent's names and hide no death.
 */

/* Evaluates a call that opens a descriptor. Gives it, or a negative errno. */
#define SMR_FD_OPEN(call) (smr_fd_hold_forks(), smr_fd_finish_open(call))

void smr_fd_hold_forks(void);
void smr_fd_allow_forks(void);

/* Lists fd while forks are held. Closes it and gives -ENOMEM on failure. */
int smr_fd_adopt(int fd);
int smr_fd_finish_open(int fd);

/* Does nothing for a negative fd. */
void smr_fd_close(int fd);

/* How many forks lie between this process and the first to open anything. */
unsigned smr_fork_depth(void);

/* An anonymous file that cannot shrink, so that no access raises SIGBUS. */
int smr_memfd_create(const char *label, size_t size);
int smr_memfd_grow(int fd, size_t size);

/* Gives a range its pages now, or -ENOMEM. */
int smr_memfd_commit(int fd, size_t offset, size_t len);

/* The size of a peer's file; -EPROTO unless it is sealed against shrinking. */
int smr_memfd_size(int fd, size_t *size);

/* strerror, plus the limit to raise where the error means that one was hit. */
const char *smr_explain(int err);

#endif
