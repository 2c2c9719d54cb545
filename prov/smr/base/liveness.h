/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_BASE_LIVENESS_H
#define SMR_BASE_LIVENESS_H

/*
 * Detects a peer's death: a robust futex in a page of its own, held by the
 * service thread. The kernel marks it when that thread ends, whatever the cause
 * and across PID namespaces, and never while the process is merely stopped.
 */

#include <linux/futex.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct smr_liveness {
	_Atomic uint32_t *word;
	int fd;
	struct robust_list_head head;
	struct robust_list entry;
};

int smr_liveness_create(struct smr_liveness *liveness);
void smr_liveness_destroy(struct smr_liveness *liveness);

/* Ties the word to the calling thread, which must use no robust mutex. */
int smr_liveness_hold(struct smr_liveness *liveness);

/* Maps a peer's word, read-only. */
int smr_liveness_map(const _Atomic uint32_t **word, int fd);
void smr_liveness_unmap(const _Atomic uint32_t *word);

static inline bool smr_liveness_ended(const _Atomic uint32_t *word)
{
	/* Acquire, from the kernel's mark: what the peer had published. */
	return atomic_load_explicit(word, memory_order_acquire) &
	       FUTEX_OWNER_DIED;
}

#endif
