/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_PROTO_LOT_H
#define SMR_PROTO_LOT_H

/* Where among a peer's pool buffers a payload goes. */

#include "proto/conn.h"

#define SMR_LOT_UNIT ((size_t) 1024)

/* A buffer that we have taken, from an offset on. */
struct smr_lot {
	uint8_t *bytes;
	size_t offset;
	uint8_t buffer;
};

/*
 * Takes room for len bytes, which a buffer of this kind can hold. Lines that
 * bypass the caches gain nothing from the deep pool. False if none is free.
 */
bool smr_lot_take(struct smr_conn *conn, struct smr_lot *lot,
		  enum smr_pool_kind kind, size_t len, bool non_temporal);

/* Has a command name the lot, from so many bytes on. */
static inline void smr_lot_describe(const struct smr_lot *lot, size_t used,
				    struct smr_detail *detail)
{
	detail->buffer = lot->buffer;
	detail->buffer_kib = (uint8_t) ((lot->offset + used) / SMR_LOT_UNIT);
}

/* The len bytes that a peer's command names, or NULL if there are none such. */
const uint8_t *smr_lot_find(struct smr_conn *conn,
			    const struct smr_detail *detail, size_t len);

void smr_lot_ask_for_deep(struct smr_conn *conn);

/*
 * Counts a payload that the deep pool would have served. The pool costs its
 * owner memory, so a sender first shows a need.
 */
static inline void smr_lot_earn(struct smr_conn *conn, size_t len)
{
	if (conn->tx_pool.deep || conn->distance.far)
		return;
	if (likely(len < conn->deep_due))
		conn->deep_due -= len;
	else
		smr_lot_ask_for_deep(conn);
}

#endif
