/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/method/split.h"

#include <stdlib.h>

#include "base/fault.h"
#include "mem/heap/segment.h"
#include "shm/op.h"
#include "shm/peer_mem.h"
#include "shm/wire/access.h"
#include "shm/wire/copy_chunk.h"
#include "util/poison.h"

/* Bounds one CMA copy, and so a progress call and the wait of a close. */
#define CMA_CHUNK ((size_t) 512 * 1024)

/* The same on the way to a device: small enough to stay in the cache. */
#define DEVICE_CHUNK ((size_t) 64 * 1024)

/*
 * A chunk's failure may be temporary, so only this many transfers go unsplit.
 */
#define UNSHARED_AFTER_FAILURE 64

/* After a read: whether the sender's buffers were still valid. */
static bool sender_vouches(struct smr_shm_conn *conn)
{
	SMR_FAULT("cma-read");
	/* With smr_link_close(). */
	full_fence();
	return !smr_link_is_gone(&conn->link);
}

/* These two return the bytes read, and leave CMA's error in err. */
static size_t read_in_place(struct smr_rndv_rx *rndv, size_t offset, size_t len,
			    int *err)
{
	struct smr_shm_conn *conn = rndv->conn;
	struct iov_list local, remote;

	smr_buf_pin(&conn->base.ctx->pin, &rndv->dest);
	if (smr_buf_slice(&rndv->dest, offset, len, &local, NULL)) {
		iov_slice(&remote, &rndv->remote.vector, offset, local.len);
		*err = smr_peer_read(&conn->link, &local, &remote,
				     rndv->method == SMR_METHOD_MAPPED);
		len = local.len;
	} else {
		rndv->error = FI_EKEYREJECTED;
	}
	smr_buf_unpin(&conn->base.ctx->pin, &rndv->dest);
	return len;
}

/* The kernel cannot write a device's memory. */
static size_t read_for_device(struct smr_rndv_rx *rndv, size_t offset,
			      size_t len, int *err)
{
	struct iov_list local, remote;
	void *bytes;

	len = MIN(len, DEVICE_CHUNK);
	bytes = malloc(len);
	iov_list_single(&local, bytes, len);
	iov_slice(&remote, &rndv->remote.vector, offset, len);
	*err = bytes ? smr_peer_read(&rndv->conn->link, &local, &remote,
				     rndv->method == SMR_METHOD_MAPPED) :
		       -ENOMEM;
	if (!*err)
		smr_rndv_rx_write(rndv, offset, bytes, len);
	free(bytes);
	return len;
}

/* Gives the bytes read; 0 if the transfer has failed or fallen back to SAR. */
static size_t read_range(struct smr_rndv_rx *rndv, size_t offset, size_t len)
{
	struct smr_shm_conn *conn = rndv->conn;
	int err = 0;

	len = unlikely(rndv->dest.device) ?
		      read_for_device(rndv, offset, len, &err) :
		      read_in_place(rndv, offset, len, &err);
	if (!sender_vouches(conn))
		rndv->error = SMR_EGONE;
	conn->rx.read_failed = err;
	if (err && !rndv->error) {
		smr_shm_can_read(conn);
		smr_rndv_rx_fall_back(rndv);
	}
	return err || rndv->error ? 0 : len;
}

/*
 * Whether to offer chunks. We copy all of a mapped source faster than the
 * sender writes half of it by CMA.
 */
static bool offers_chunks(const struct smr_rndv_rx *rndv)
{
	if (rndv->method == SMR_METHOD_MAPPED)
		return rndv->into_heap;
	/* A sender that we are sending to has its own copying to do. */
	return rndv->method == SMR_METHOD_CMA_SPLIT &&
	       !rndv->conn->tx.long_ops && !rndv->dest.span_count &&
	       !rndv->dest.device && !rndv->conn->rx.unshared_left;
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
	if (offers_chunks(rndv) && rndv->front < middle(rndv))
		end = MIN(end, middle(rndv));
	return MIN(end - rndv->front, CMA_CHUNK);
}

static bool add_front(const struct smr_rndv_rx *rndv, struct iov_list *local,
		      struct iov_list *remote)
{
	size_t len = front_len(rndv);
	struct iov_list here, there;

	if (len > SMR_CMA_BATCHED || rndv->dest.span_count ||
	    rndv->dest.device || rndv->method == SMR_METHOD_MAPPED)
		return false;
	iov_slice(&here, &rndv->dest.list, rndv->front, len);
	iov_slice(&there, &rndv->remote.vector, rndv->front, len);
	if (here.count != 1 || there.count != 1)
		return false;
	iov_list_append(local, here.iov[0]);
	iov_list_append(remote, there.iov[0]);
	return true;
}

/*
 * Reads several short fronts with one call. False leaves them to read_range().
 */
static bool read_fronts(struct smr_shm_conn *conn, struct smr_rndv_rx **next,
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

static struct smr_copy_chunk *chunk_of(struct smr_shm_conn *conn,
				       const struct smr_chunk_record *record)
{
	return &conn->link.in->chunks[record - conn->rx.chunk_records];
}

static unsigned offer_count(const struct smr_shm_conn *conn)
{
	return conn->rx.chunk_records ? SMR_COPY_CHUNKS : 0;
}

/* Without memory for the records, we read all of a payload ourselves. */
static struct smr_chunk_record *free_record(struct smr_shm_conn *conn)
{
	if (!conn->rx.chunk_records)
		conn->rx.chunk_records = calloc(
			SMR_COPY_CHUNKS, sizeof(*conn->rx.chunk_records));
	for (unsigned i = 0; i < offer_count(conn); i++) {
		unsigned at = (conn->rx.next_record + i) % SMR_COPY_CHUNKS;

		if (!conn->rx.chunk_records[at].rndv) {
			conn->rx.next_record = at + 1;
			return &conn->rx.chunk_records[at];
		}
	}
	return NULL;
}

static bool offer_back(struct smr_rndv_rx *rndv)
{
	size_t from = MAX(rndv->front, middle(rndv));
	struct smr_shm_conn *conn = rndv->conn;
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
	SMR_FAULT("chunk-offered");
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
	if (read_it_here && !rndv->error && !rndv->by_segments)
		read_range(rndv, record->offset, record->len);
	record->rndv = NULL;
	rndv->chunks--;
	smr_rndv_rx_settle(rndv);
}

bool smr_chunks_collect(struct smr_shm_conn *conn)
{
	bool collected = false;

	conn->rx.sender_is_copying = false;
	for (unsigned i = 0; i < offer_count(conn); i++) {
		struct smr_chunk_record *record = &conn->rx.chunk_records[i];
		uint32_t state =
			record->rndv ? smr_chunk_state(chunk_of(conn, record)) :
				       SMR_CHUNK_OFFERED;

		conn->rx.sender_is_copying |= state != SMR_CHUNK_OFFERED;
		if (state == SMR_CHUNK_OFFERED || state == SMR_CHUNK_TAKEN)
			continue;
		if (state != SMR_CHUNK_DONE && !record->rndv->into_heap)
			conn->rx.unshared_left = UNSHARED_AFTER_FAILURE;
		close_record(record, state != SMR_CHUNK_DONE);
		collected = true;
	}
	return collected;
}

bool smr_chunks_take_back(struct smr_shm_conn *conn)
{
	for (unsigned i = 0; i < offer_count(conn); i++) {
		struct smr_chunk_record *record =
			&conn->rx.chunk_records[(conn->rx.next_record + i) %
						SMR_COPY_CHUNKS];

		if (record->rndv &&
		    smr_chunk_claim(chunk_of(conn, record), SMR_CHUNK_FREE)) {
			close_record(record, true);
			return true;
		}
	}
	return false;
}

void smr_split_start(struct smr_rndv_rx *rndv)
{
	struct smr_shm_conn *conn = rndv->conn;

	if (rndv->method == SMR_METHOD_CMA_SPLIT && conn->rx.unshared_left)
		conn->rx.unshared_left--;
	rndv->into_heap = !rndv->dest.span_count && !rndv->dest.device &&
			  smr_heap_has(&rndv->dest.list);
	if (rndv->method != SMR_METHOD_MAPPED && !smr_shm_can_read(conn))
		smr_rndv_rx_fall_back(rndv);
}

bool smr_split_advance(struct smr_shm_conn *conn, struct smr_rndv_rx **oldest,
		       unsigned count)
{
	bool offered = false;

	for (unsigned i = 0; i < count; i++)
		while (offers_chunks(oldest[i]) && offer_back(oldest[i]))
			offered = true;
	if (offered)
		smr_link_notify(&conn->link);
	else if (!conn->rx.sender_is_copying &&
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

bool smr_chunks_are_by_cma(const struct smr_shm_conn *conn)
{
	for (unsigned i = 0; i < offer_count(conn); i++)
		if (conn->rx.chunk_records[i].rndv &&
		    conn->rx.chunk_records[i].rndv->into_heap)
			return false;
	return true;
}

void smr_chunks_revoke(struct smr_shm_conn *conn)
{
	for (unsigned i = 0; i < offer_count(conn); i++) {
		struct smr_chunk_record *record = &conn->rx.chunk_records[i];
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

void smr_chunks_abandon(struct smr_shm_conn *conn)
{
	for (unsigned i = 0; i < offer_count(conn); i++) {
		struct smr_chunk_record *record = &conn->rx.chunk_records[i];

		if (record->rndv) {
			record->rndv->error = SMR_EGONE;
			close_record(record, false);
		}
	}
	free(conn->rx.chunk_records);
	conn->rx.chunk_records = NULL;
}

/* Chunks that we have taken, and will write with one call. */
struct chunk_batch {
	struct smr_copy_chunk *chunks[IOV_LIST_MAX];
	unsigned count;
	bool in_heap;
	struct iov_list local;
	struct iov_list remote;
};

static bool describe_chunk(struct smr_shm_conn *conn,
			   struct smr_copy_chunk *chunk,
			   struct chunk_batch *alone)
{
	struct smr_range dest = chunk->dest;
	size_t offset = chunk->offset;
	struct smr_op *op = smr_op_find(conn, chunk->id);

	if (!op || !smr_op_has_long_payload(op) || op->sar.source.device)
		return false;
	alone->chunks[0] = chunk;
	alone->count = 1;
	alone->in_heap = chunk->in_heap;
	iov_slice(&alone->local, &op->sar.source.list, offset, dest.len);
	smr_ranges_to_list(&alone->remote, &dest, 1);
	return alone->local.len == alone->remote.len;
}

static void write_batch(struct smr_shm_conn *conn,
			const struct chunk_batch *batch)
{
	bool written;

	SMR_FAULT("chunk-taken");
	written = !smr_peer_write(&conn->link, &batch->local, &batch->remote,
				  batch->in_heap);
	for (unsigned i = 0; i < batch->count; i++)
		smr_chunk_set(batch->chunks[i],
			      written ? SMR_CHUNK_DONE : SMR_CHUNK_FAILED);
	SMR_FAULT("chunk-done");
	smr_link_notify(&conn->link);
}

static void do_chunk(struct smr_shm_conn *conn, struct smr_copy_chunk *chunk,
		     struct chunk_batch *batch)
{
	struct chunk_batch alone;

	if (!describe_chunk(conn, chunk, &alone)) {
		smr_chunk_set(chunk, SMR_CHUNK_FAILED);
		smr_link_notify(&conn->link);
	} else if (alone.in_heap || alone.local.count != 1 ||
		   alone.local.len > SMR_CMA_BATCHED) {
		write_batch(conn, &alone);
	} else {
		batch->chunks[batch->count++] = chunk;
		iov_list_append(&batch->local, alone.local.iov[0]);
		iov_list_append(&batch->remote, alone.remote.iov[0]);
	}
}

/* Takes a few chunks, in the order in which the receiver offers them. */
bool smr_split_help(struct smr_shm_conn *conn)
{
	struct smr_copy_chunk *chunks = conn->link.out.channel->chunks;
	uint32_t first = conn->tx.next_chunk;
	struct chunk_batch batch = {.count = 0};
	unsigned taken = 0;

	smr_access_lift_veto(conn->link.out.channel);
	for (uint32_t at = first;
	     at != first + SMR_COPY_CHUNKS && taken < IOV_LIST_MAX; at++) {
		if (!smr_chunk_claim(&chunks[at % SMR_COPY_CHUNKS],
				     SMR_CHUNK_TAKEN))
			continue;
		do_chunk(conn, &chunks[at % SMR_COPY_CHUNKS], &batch);
		conn->tx.next_chunk = (at + 1) % SMR_COPY_CHUNKS;
		taken++;
	}
	if (batch.count)
		write_batch(conn, &batch);
	return taken;
}
