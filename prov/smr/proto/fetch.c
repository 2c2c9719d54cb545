/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/fetch.h"

#include <stdlib.h>

#include "base/fault.h"
#include "peer/cma.h"
#include "region/job.h"
#include "util/poison.h"

/* Bounds one CMA copy, and so a progress call and the wait of a close. */
#define CMA_CHUNK ((size_t) 512 * 1024)

/* A job may fail for one buffer or one moment, so sharing then only rests. */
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
static size_t read_range(struct smr_transfer *transfer, size_t offset,
			 size_t len)
{
	struct smr_conn *conn = transfer->conn;
	struct smr_station *station = &conn->port->station;
	struct iov_list local, remote;
	int err = 0;

	smr_memory_pin(station, &transfer->dest);
	if (smr_memory_slice(&transfer->dest, offset, len, &local, NULL)) {
		iov_slice(&remote, &transfer->remote, offset, local.len);
		err = smr_peer_read(&conn->link, &local, &remote,
				    transfer->method == SMR_METHOD_MAPPED);
	} else {
		transfer->error = FI_EKEYREJECTED;
	}
	smr_memory_unpin(station, &transfer->dest);
	if (!sender_vouches(conn))
		transfer->error = SMR_EGONE;
	conn->read_failed = err;
	if (err && !transfer->error) {
		smr_fetch_possible(conn);
		smr_transfer_fall_back(transfer);
	}
	return err || transfer->error ? 0 : local.len;
}

/* Half of a mapped source by CMA would take longer than all of it by us. */
static bool is_shared(const struct smr_transfer *transfer)
{
	if (transfer->method == SMR_METHOD_MAPPED)
		return transfer->into_heap;
	/* A sender that we are sending to has its own copying to do. */
	return transfer->method == SMR_METHOD_CMA_SPLIT &&
	       !transfer->conn->long_ops && !transfer->dest.span_count &&
	       !transfer->conn->unshared_left;
}

/* Each side keeps to its half, which then stays in its cache. */
static size_t middle(const struct smr_transfer *transfer)
{
	return transfer->dest.len / 2 & ~(size_t) (CACHE_LINE - 1);
}

/* How much of the front is next for us to read. */
static size_t front_len(const struct smr_transfer *transfer)
{
	size_t end = transfer->back;

	if (transfer->front >= end || transfer->error)
		return 0;
	if (is_shared(transfer) && transfer->front < middle(transfer))
		end = MIN(end, middle(transfer));
	return MIN(end - transfer->front, CMA_CHUNK);
}

static bool add_front(const struct smr_transfer *transfer,
		      struct iov_list *local, struct iov_list *remote)
{
	size_t len = front_len(transfer);
	struct iov_list here, there;

	if (len > SMR_CMA_BATCHED || transfer->dest.span_count ||
	    transfer->method == SMR_METHOD_MAPPED)
		return false;
	iov_slice(&here, &transfer->dest.list, transfer->front, len);
	iov_slice(&there, &transfer->remote, transfer->front, len);
	if (here.count != 1 || there.count != 1)
		return false;
	iov_list_append(local, here.iov[0]);
	iov_list_append(remote, there.iov[0]);
	return true;
}

/* Reads several short fronts with one call. False leaves them to read_range().
 */
static bool read_fronts(struct smr_conn *conn, struct smr_transfer **next,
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
		smr_transfer_settle(next[i]);
	}
	return true;
}

static struct smr_job *job_of(struct smr_conn *conn,
			      const struct smr_offer *offer)
{
	return &conn->link.in->jobs[offer - conn->offers];
}

static unsigned offer_count(const struct smr_conn *conn)
{
	return conn->offers ? SMR_JOBS : 0;
}

/* Without memory for offers, we read all of a payload ourselves. */
static struct smr_offer *free_offer(struct smr_conn *conn)
{
	if (!conn->offers)
		conn->offers = calloc(SMR_JOBS, sizeof(*conn->offers));
	for (unsigned i = 0; i < offer_count(conn); i++) {
		unsigned at = (conn->next_offer + i) % SMR_JOBS;

		if (!conn->offers[at].transfer) {
			conn->next_offer = at + 1;
			return &conn->offers[at];
		}
	}
	return NULL;
}

static bool offer_back(struct smr_transfer *transfer)
{
	size_t from = MAX(transfer->front, middle(transfer));
	struct smr_conn *conn = transfer->conn;
	struct smr_offer *offer;
	struct iov_list slice;
	struct iovec last;
	struct smr_job *job;

	if (from >= transfer->back || transfer->error ||
	    !(offer = free_offer(conn)))
		return false;
	from = transfer->back - MIN(transfer->back - from, CMA_CHUNK);
	iov_slice(&slice, &transfer->dest.list, from, transfer->back - from);
	last = slice.iov[slice.count - 1];
	transfer->back -= last.iov_len;
	transfer->jobs++;
	*offer = (struct smr_offer){transfer, transfer->back, last.iov_len};
	job = job_of(conn, offer);
	job->id = transfer->id;
	job->offset = offer->offset;
	job->dest = (struct smr_range){(uintptr_t) last.iov_base, last.iov_len};
	job->in_heap = transfer->into_heap;
	smr_job_set(job, SMR_JOB_OFFERED);
	SMR_FAULT("job-offered");
	return true;
}

/* Valgrind sees no write by another process, and would call its bytes unset. */
static void mark_written(const struct smr_offer *offer)
{
	struct iov_list slice;

	iov_slice(&slice, &offer->transfer->dest.list, offer->offset,
		  offer->len);
	poison_mark_written(slice.iov[0].iov_base, slice.len);
}

static void close_offer(struct smr_offer *offer, bool read_it_here)
{
	struct smr_transfer *transfer = offer->transfer;

	if (!read_it_here && !transfer->error)
		mark_written(offer);
	if (read_it_here && !transfer->error && !smr_transfer_by_sar(transfer))
		read_range(transfer, offer->offset, offer->len);
	offer->transfer = NULL;
	transfer->jobs--;
	smr_transfer_settle(transfer);
}

enum smr_helper smr_jobs_collect(struct smr_conn *conn)
{
	enum smr_helper helper = SMR_HELPER_IDLE;

	for (unsigned i = 0; i < offer_count(conn); i++) {
		struct smr_offer *offer = &conn->offers[i];
		uint32_t state = offer->transfer ?
					 smr_job_state(job_of(conn, offer)) :
					 SMR_JOB_OFFERED;

		if (state == SMR_JOB_TAKEN) {
			helper = MAX(helper, SMR_HELPER_BUSY);
		} else if (state != SMR_JOB_OFFERED) {
			if (state != SMR_JOB_DONE &&
			    !offer->transfer->into_heap)
				conn->unshared_left = UNSHARED_AFTER_FAILURE;
			close_offer(offer, state != SMR_JOB_DONE);
			helper = SMR_HELPER_FINISHED;
		}
	}
	return helper;
}

bool smr_jobs_take_back(struct smr_conn *conn)
{
	for (unsigned i = 0; i < offer_count(conn); i++) {
		struct smr_offer *offer =
			&conn->offers[(conn->next_offer + i) % SMR_JOBS];

		if (offer->transfer &&
		    smr_job_claim(job_of(conn, offer), SMR_JOB_FREE)) {
			close_offer(offer, true);
			return true;
		}
	}
	return false;
}

bool smr_fetch_advance(struct smr_conn *conn, struct smr_transfer **oldest,
		       unsigned count, enum smr_helper helper)
{
	bool offered = false;

	for (unsigned i = 0; i < count; i++)
		while (is_shared(oldest[i]) && offer_back(oldest[i]))
			offered = true;
	if (offered)
		smr_link_notify(&conn->link);
	else if (helper == SMR_HELPER_IDLE &&
		 oldest[0]->front >= oldest[0]->back &&
		 smr_jobs_take_back(conn))
		return true;
	for (unsigned i = 0; i < count; i++) {
		struct smr_transfer *transfer = oldest[i];
		size_t len = front_len(transfer);

		if (!len)
			continue;
		if (!read_fronts(conn, oldest + i, count - i)) {
			len = read_range(transfer, transfer->front, len);
			transfer->front += len;
			smr_transfer_settle(transfer);
		}
		return true;
	}
	return smr_jobs_take_back(conn);
}

bool smr_jobs_are_by_cma(const struct smr_conn *conn)
{
	for (unsigned i = 0; i < offer_count(conn); i++)
		if (conn->offers[i].transfer &&
		    conn->offers[i].transfer->into_heap)
			return false;
	return true;
}

void smr_jobs_revoke(struct smr_conn *conn)
{
	for (unsigned i = 0; i < offer_count(conn); i++) {
		struct smr_offer *offer = &conn->offers[i];
		struct smr_job *job = job_of(conn, offer);

		if (!offer->transfer)
			continue;
		smr_job_claim(job, SMR_JOB_FREE);
		if (smr_job_state(job) == SMR_JOB_TAKEN)
			continue;
		if (smr_job_state(job) != SMR_JOB_DONE)
			offer->transfer->error = SMR_EGONE;
		close_offer(offer, false);
	}
}

void smr_jobs_abandon(struct smr_conn *conn)
{
	for (unsigned i = 0; i < offer_count(conn); i++) {
		struct smr_offer *offer = &conn->offers[i];

		if (offer->transfer) {
			offer->transfer->error = SMR_EGONE;
			close_offer(offer, false);
		}
	}
	free(conn->offers);
	conn->offers = NULL;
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
