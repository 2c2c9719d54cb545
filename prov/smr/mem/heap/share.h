/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_MEM_HEAP_SHARE_H
#define SMR_MEM_HEAP_SHARE_H

/*
 * Sharing a heap buffer with other processes. Its handle and its name are each
 * an export socket (base/export_sock.h), which every holder serves.
 *
 *   importer                    any holder's service thread
 *   connect  ---------------->  checks the user
 *            <----------------  length, file and listening sockets
 *   maps the file, and is now a holder too
 *
 * A buffer is unnamed or named (until unlinked), and gone when its last holder
 * frees it or dies. Invariant: it can be imported exactly as long as a process
 * holds it. Errors are negative errnos, and the caller logs them.
 */

#include "mem/heap/heap.h"

/* Makes a shared buffer of a segment's first len bytes. Name may be NULL. */
int smr_share_create(struct smr_segment *segment, size_t len, const char *name);

/* Call after the buffer has been freed. NULL is allowed. */
void smr_share_end(struct smr_share *share);

void smr_share_handle(const struct smr_share *share,
		      struct fi_smr_handle *handle);

/* A new descriptor of the file, which the application owns. */
int smr_share_dup(const struct smr_share *share);

/* -EEXIST if the name is taken, -EALREADY if the buffer has one. */
int smr_share_name(struct smr_share *share, const char *name);
int smr_share_unlink(const char *name);

/*
 * These give -ENOENT if nobody holds the buffer, -EACCES if it is another
 * user's, and -ETIMEDOUT if no holder answers. A damaged handle is -EBADMSG,
 * and a file that could shrink is -EPERM unless the flags accept it.
 */
int smr_share_import(const struct fi_smr_handle *handle, uint64_t flags,
		     void **buf, size_t *len);
int smr_share_open(const char *name, uint64_t flags, void **buf, size_t *len);
int smr_share_import_fd(int fd, uint64_t flags, void **buf, size_t *len);

#endif
