/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/buf_ref.h"

#include <errno.h>

#include "base/settings.h"
#include "shm/setup/ctrl.h"

/* Bytes to send before we check again whether the bulk pool has come. */
#define BULK_RETRY ((size_t) 256 * 1024)

void smr_buf_ref_ask_for_bulk(struct smr_shm_conn *conn)
{
	int err = smr_ctrl_bulk(&conn->link);

	if (!err)
		conn->tx.pool.bulk = conn->link.bulk;
	conn->tx.bulk_due =
		err == -EAGAIN ? MIN(smr_settings.deep_pool_after, BULK_RETRY) :
				 SIZE_MAX;
}

static int take_bulk(struct smr_shm_conn *conn)
{
	int buffer = smr_pool_take_bulk(&conn->tx.pool, &conn->tx.bulk_turn);

	if (unlikely(buffer == SMR_POOL_CLOSED)) {
		conn->tx.pool.bulk = NULL;
		smr_ctrl_forget_bulk(&conn->link);
	}
	return buffer;
}

bool smr_buf_ref_take(struct smr_shm_conn *conn, struct smr_buf_ref *buf_ref,
		      enum smr_pool_kind kind, bool non_temporal)
{
	int buffer = conn->tx.pool.bulk && !non_temporal ? take_bulk(conn) : -1;

	if (buffer < 0)
		buffer = smr_pool_take(&conn->tx.pool, kind);
	if (buffer < 0)
		return false;
	buf_ref->buffer = (uint8_t) buffer;
	buf_ref->bytes = smr_pool_buffer(&conn->tx.pool, buffer);
	return true;
}

const uint8_t *smr_buf_ref_find(struct smr_shm_conn *conn,
				const struct smr_detail *detail, size_t len)
{
	size_t offset = detail->buffer_kib * SMR_BUF_REF_UNIT;
	struct smr_pool *pool = &conn->rx.pool;

	if (unlikely(detail->buffer >= smr_pool_buffer_count(pool)))
		pool->bulk = smr_region_bulk(&conn->shm->ep.region);
	if (detail->buffer >= smr_pool_buffer_count(pool) ||
	    offset + len > smr_pool_buffer_size(detail->buffer))
		return NULL;
	return smr_pool_buffer(pool, detail->buffer) + offset;
}
