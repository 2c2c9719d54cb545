/* SPDX-License-Identifier: BSD-2-Clause */
/* Takes one of a peer's pool buffers for a payload, and finds it again. */
#ifndef SMR_SHM_BUF_REF_H
#define SMR_SHM_BUF_REF_H

#include "shm/conn.h"

#define SMR_BUF_REF_UNIT ((size_t) 1024)

/* A buffer that we have taken. */
struct smr_buf_ref {
	uint8_t *bytes;
	uint8_t buffer;
};

/*
 * Takes a buffer of this kind, or one of the bulk pool. Non-temporal
 * stores gain nothing from the bulk pool. False if no buffer is free.
 */
bool smr_buf_ref_take(struct smr_shm_conn *conn, struct smr_buf_ref *buf_ref,
		      enum smr_pool_kind kind, bool non_temporal);

/* Makes a command refer to the buffer, skipping its first used bytes. */
static inline void smr_buf_ref_describe(const struct smr_buf_ref *buf_ref,
					size_t used, struct smr_detail *detail)
{
	detail->buffer = buf_ref->buffer;
	detail->buffer_kib = (uint8_t) (used / SMR_BUF_REF_UNIT);
}

/* The len bytes that a peer's command names, or NULL if there are none such. */
const uint8_t *smr_buf_ref_find(struct smr_shm_conn *conn,
				const struct smr_detail *detail, size_t len);

void smr_buf_ref_ask_for_bulk(struct smr_shm_conn *conn);

/*
 * Counts a payload that the bulk pool would have served. The pool costs its
 * owner memory, so a sender asks for it only after enough traffic.
 */
static inline void smr_buf_ref_count_demand(struct smr_shm_conn *conn,
					    size_t len)
{
	if (conn->tx.pool.bulk || conn->distance.far)
		return;
	if (likely(len < conn->tx.bulk_due))
		conn->tx.bulk_due -= len;
	else
		smr_buf_ref_ask_for_bulk(conn);
}

#endif
