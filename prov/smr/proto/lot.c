/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/lot.h"

#include <errno.h>

#include "base/settings.h"
#include "peer/contact.h"

/* So much more is sent before we look for the answer. */
#define DEEP_RETRY ((size_t) 256 * 1024)

void smr_lot_ask_for_deep(struct smr_conn *conn)
{
	int err = smr_contact_deep(&conn->link);

	if (!err)
		conn->tx_pool.deep = conn->link.deep;
	conn->deep_due = err == -EAGAIN ?
				 MIN(smr_settings.deep_pool_after, DEEP_RETRY) :
				 SIZE_MAX;
}

/* Short payloads take another part of the buffers in each lap. */
static size_t stagger(unsigned turn, size_t len)
{
	uint32_t step = (uint32_t) align_up(MAX(len, 1), SMR_LOT_UNIT);
	uint32_t places = (uint32_t) SMR_SAR_BUFFER_SIZE / step;

	return (size_t) (turn / SMR_DEEP_BUFFERS % places) * step;
}

static int take_deep(struct smr_conn *conn)
{
	int buffer = smr_pool_take_deep(&conn->tx_pool, &conn->deep_turn);

	if (unlikely(buffer == SMR_POOL_CLOSED)) {
		conn->tx_pool.deep = NULL;
		smr_contact_forget_deep(&conn->link);
	}
	return buffer;
}

bool smr_lot_take(struct smr_conn *conn, struct smr_lot *lot,
		  enum smr_pool_kind kind, size_t len, bool non_temporal)
{
	int buffer = conn->tx_pool.deep && !non_temporal ? take_deep(conn) : -1;

	lot->offset = buffer < 0 ? 0 : stagger(conn->deep_turn, len);
	if (buffer < 0)
		buffer = smr_pool_take(&conn->tx_pool, kind);
	if (buffer < 0)
		return false;
	lot->buffer = (uint8_t) buffer;
	lot->bytes = smr_pool_buffer(&conn->tx_pool, buffer) + lot->offset;
	return true;
}

const uint8_t *smr_lot_find(struct smr_conn *conn,
			    const struct smr_detail *detail, size_t len)
{
	size_t offset = detail->buffer_kib * SMR_LOT_UNIT;
	struct smr_pool *pool = &conn->rx_pool;

	if (unlikely(detail->buffer >= smr_pool_buffer_count(pool)))
		pool->deep = smr_region_deep(&conn->port->station.region);
	if (detail->buffer >= smr_pool_buffer_count(pool) ||
	    offset + len > smr_pool_buffer_size(detail->buffer))
		return NULL;
	return smr_pool_buffer(pool, detail->buffer) + offset;
}
