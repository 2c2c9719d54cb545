/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/method/split.h"

#include <stdlib.h>

#include "base/fault.h"
#include "shm/setup/cma.h"
#include "shm/wire/copy_chunk.h"
#include "util/poison.h"

/* Bounds one CMA copy, and so a progress call and the wait of a close. */
#define CMA_CHUNK ((size_t) 512 * 1024)

/* A chunk may fail for one buffer or one moment, so sharing then only rests. */
#define UNSHARED_AFTER_FAILURE 64

/* After a read: whether the sender's buffers were still valid. */
static bool sender_vouches(struct smr_conn *conn)
{
	SMR_FAULT("cma-read");
	/* With smr_link_close(). */
	full_fence();
	return !smr_link_is_gone(&conn->link);
}

/* Gives how much was read; 0 means that the transfer has changed course. */
static size_t read_range(struct smr_rndv_rx *rndv, size_t offset, size_t len)
{
	struct smr_conn *conn = rndv->conn;
	struct smr_shm_ep *shm = &conn->ctx->shm;
	struct iov_list local, remote;
	int err = 0;

	smr_buf_pin(shm, &rndv->dest);
	if (smr_buf_slice(&rndv->dest, offset, len, &local, NULL)) {
		iov_slice(&remote, &rndv->remote, offset, local.len);
		err = smr_peer_read(&conn->link, &local, &remote,
				    rndv->method == SMR_METHOD_MAPPED);
	} else {
		rndv->error = FI_EKEYREJECTED;
	}
	smr_buf_unpin(shm, &rndv->dest);
	if (!sender_vouches(conn))
		rndv->error = SMR_EGONE;
	conn->read_failed = err;
	if (err && !rndv->error) {
		smr_fetch_possible(conn);
		smr_rndv_rx_fall_back(rndv);
	}
	return err || rndv->error ? 0 : local.len;
}

/* Half of a mapped source by CMA would take longer than all of it by us. */
static bool is_shared(const struct smr_rndv_rx *rndv)
{
	if (rndv->method == SMR_METHOD_MAPPED)
		return rndv->into_heap;
	/* A sender that we are sending to has its own copying to do. */
	return rndv->method == SMR_METHOD_CMA_SPLIT && !rndv->conn->long_ops &&
	       !rndv->dest.span_count && !rndv->conn->unshared_left;
}

/* Each side keeps to its half, which then stays in its cache. */
static size_t middle(const struct smr_rndv_rx *rndv)
{
	return rndv->dest.len / 2 & ~(size_t) (CACHE_LINE - 1);
}

/* How much of the front is next for us to read. */
static size_t front_len(const struct smr_rndv_rx *rndv)
{
	size_t end = rndv->back;

	if (rndv->front >= end || rndv->error)
		return 0;
	if (is_shared(rndv) && rndv->front < middle(rndv))
		end = MIN(end, middle(rndv));
	return MIN(end - rndv->front, CMA_CHUNK);
}

static bool add_front(const struct smr_rndv_rx *rndv, struct iov_list *local,
		      struct iov_list *remote)
{
	size_t len = front_len(rndv);
	struct iov_list here, there;

	if (len > SMR_CMA_BATCHED || rndv->dest.span_count ||
	    rndv->method == SMR_METHOD_MAPPED)
		return false;
	iov_slice(&here, &rndv->dest.list, rndv->front, len);
	iov_slice(&there, &rndv->remote, rndv->front, len);
	if (here.count != 1 || there.count != 1)
		return false;
	iov_list_append(local, here.iov[0]);
	iov_list_append(remote, there.iov[0]);
	return true;
}

/* Reads several short fronts with one call. False leaves them to read_range().
 */
static bool read_fronts(struct smr_conn *conn, struct smr_rndv_rx **next,
			unsigned count)
{
	struct iov_list local = {.count = 0}, remote = {.count = 0};
	int err;

	while (local.count < MIN(count, IOV_LIST_MAX) &&
	       add_front(next[local.count], &local, &remote))
		;
	if (local.count < 2)
		return false;
	err = smr_peer_read(&conn->link, &local, &remote, false);
	if (!sender_vouches(conn) || err)
		return false;
	for (size_t i = 0; i < local.count; i++) {
		next[i]->front += local.iov[i].iov_len;
		smr_rndv_rx_settle(next[i]);
	}
	return true;
}

static struct smr_copy_chunk *chunk_of(struct smr_conn *conn,
				       const struct smr_chunk_record *record)
{
	return &conn->link.in->chunks[record - conn->chunk_records];
}

static unsigned offer_count(const struct smr_conn *conn)
{
	return conn->chunk_records ? SMR_COPY_CHUNKS : 0;
}

/* Without memory for offers, we read all of a payload ourselves. */
static struct smr_chunk_record *free_record(struct smr_conn *conn)
{
	if (!conn->chunk_records)
		conn->chunk_records =
			calloc(SMR_COPY_CHUNKS, sizeof(*conn->chunk_records));
	for (unsigned i = 0; i < offer_count(conn); i++) {
		unsigned at = (conn->next_record + i) % SMR_COPY_CHUNKS;

		if (!conn->chunk_records[at].rndv) {
			conn->next_record = at + 1;
			return &conn->chunk_records[at];
		}
	}
	return NULL;
}

static bool offer_back(struct smr_rndv_rx *rndv)
{
	size_t from = MAX(rndv->front, middle(rndv));
	struct smr_conn *conn = rndv->conn;
	struct smr_chunk_record *record;
	struct iov_list slice;
	struct iovec last;
	struct smr_copy_chunk *chunk;

	if (from >= rndv->back || rndv->error || !(record = free_record(conn)))
		return false;
	from = rndv->back - MIN(rndv->back - from, CMA_CHUNK);
	iov_slice(&slice, &rndv->dest.list, from, rndv->back - from);
	last = slice.iov[slice.count - 1];
	rndv->back -= last.iov_len;
	rndv->chunks++;
	*record = (struct smr_chunk_record){rndv, rndv->back, last.iov_len};
	chunk = chunk_of(conn, record);
	chunk->id = rndv->id;
	chunk->offset = record->offset;
	chunk->dest =
		(struct smr_range){(uintptr_t) last.iov_base, last.iov_len};
	chunk->in_heap = rndv->into_heap;
	smr_chunk_set(chunk, SMR_CHUNK_OFFERED);
	SMR_FAULT("job-offered");
	return true;
}

/* Valgrind sees no write by another process, and would call its bytes unset. */
static void mark_written(const struct smr_chunk_record *record)
{
	struct iov_list slice;

	iov_slice(&slice, &record->rndv->dest.list, record->offset,
		  record->len);
	poison_mark_written(slice.iov[0].iov_base, slice.len);
}

static void close_record(struct smr_chunk_record *record, bool read_it_here)
{
	struct smr_rndv_rx *rndv = record->rndv;

	if (!read_it_here && !rndv->error)
		mark_written(record);
	if (read_it_here && !rndv->error && !smr_rndv_rx_by_sar(rndv))
		read_range(rndv, record->offset, record->len);
	record->rndv = NULL;
	rndv->chunks--;
	smr_rndv_rx_settle(rndv);
}

enum smr_sender_state smr_chunks_collect(struct smr_conn *conn)
{
	enum smr_sender_state sender = SMR_SENDER_IDLE;

	for (unsigned i = 0; i < offer_count(conn); i++) {
		struct smr_chunk_record *record = &conn->chunk_records[i];
		uint32_t state =
			record->rndv ? smr_chunk_state(chunk_of(conn, record)) :
				       SMR_CHUNK_OFFERED;

		if (state == SMR_CHUNK_TAKEN) {
			sender = MAX(sender, SMR_SENDER_BUSY);
		} else if (state != SMR_CHUNK_OFFERED) {
			if (state != SMR_CHUNK_DONE && !record->rndv->into_heap)
				conn->unshared_left = UNSHARED_AFTER_FAILURE;
			close_record(record, state != SMR_CHUNK_DONE);
			sender = SMR_SENDER_FINISHED;
		}
	}
	return sender;
}

bool smr_chunks_take_back(struct smr_conn *conn)
{
	for (unsigned i = 0; i < offer_count(conn); i++) {
		struct smr_chunk_record *record =
			&conn->chunk_records[(conn->next_record + i) %
					     SMR_COPY_CHUNKS];

		if (record->rndv &&
		    smr_chunk_claim(chunk_of(conn, record), SMR_CHUNK_FREE)) {
			close_record(record, true);
			return true;
		}
	}
	return false;
}

bool smr_fetch_advance(struct smr_conn *conn, struct smr_rndv_rx **oldest,
		       unsigned count, enum smr_sender_state sender)
{
	bool offered = false;

	for (unsigned i = 0; i < count; i++)
		while (is_shared(oldest[i]) && offer_back(oldest[i]))
			offered = true;
	if (offered)
		smr_link_notify(&conn->link);
	else if (sender == SMR_SENDER_IDLE &&
		 oldest[0]->front >= oldest[0]->back &&
		 smr_chunks_take_back(conn))
		return true;
	for (unsigned i = 0; i < count; i++) {
		struct smr_rndv_rx *rndv = oldest[i];
		size_t len = front_len(rndv);

		if (!len)
			continue;
		if (!read_fronts(conn, oldest + i, count - i)) {
			len = read_range(rndv, rndv->front, len);
			rndv->front += len;
			smr_rndv_rx_settle(rndv);
		}
		return true;
	}
	return smr_chunks_take_back(conn);
}

bool smr_chunks_are_by_cma(const struct smr_conn *conn)
{
	for (unsigned i = 0; i < offer_count(conn); i++)
		if (conn->chunk_records[i].rndv &&
		    conn->chunk_records[i].rndv->into_heap)
			return false;
	return true;
}

void smr_chunks_revoke(struct smr_conn *conn)
{
	for (unsigned i = 0; i < offer_count(conn); i++) {
		struct smr_chunk_record *record = &conn->chunk_records[i];
		struct smr_copy_chunk *chunk = chunk_of(conn, record);

		if (!record->rndv)
			continue;
		smr_chunk_claim(chunk, SMR_CHUNK_FREE);
		if (smr_chunk_state(chunk) == SMR_CHUNK_TAKEN)
			continue;
		if (smr_chunk_state(chunk) != SMR_CHUNK_DONE)
			record->rndv->error = SMR_EGONE;
		close_record(record, false);
	}
}

void smr_chunks_abandon(struct smr_conn *conn)
{
	for (unsigned i = 0; i < offer_count(conn); i++) {
		struct smr_chunk_record *record = &conn->chunk_records[i];

		if (record->rndv) {
			record->rndv->error = SMR_EGONE;
			close_record(record, false);
		}
	}
	free(conn->chunk_records);
	conn->chunk_records = NULL;
}

bool smr_fetch_possible(struct smr_conn *conn)
{
	if (smr_cma_works(&conn->link))
		return true;
	/* Relaxed: advice, which spares later transfers this detour. */
	if (!atomic_load_explicit(&conn->link.in->no_cma, memory_order_relaxed))
		atomic_store_explicit(&conn->link.in->no_cma, 1,
				      memory_order_relaxed);
	return false;
}
