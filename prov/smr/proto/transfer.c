/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/transfer.h"

#include "base/fault.h"
#include "base/settings.h"
#include "heap/segment.h"
#include "peer/cma.h"
#include "region/job.h"

/* Bounds one CMA copy, and so a progress call and the wait of a close. */
#define CMA_CHUNK ((size_t) 512 * 1024)

/* How many of the oldest transfers are worked on at once. */
#define WINDOW 16

/* A sender that pushes nothing for this long is taken to be busy elsewhere. */
#define STALL (100 * SMR_USEC)

/* The most that a transfer is charged, in multiples of its own duration. */
#define BLAME 8

static bool by_sar(const struct smr_transfer *transfer)
{
	return transfer->method <= SMR_METHOD_SAR_STREAM;
}

static uint64_t hash_of(const struct smr_conn *conn, uint16_t id)
{
	/* A bijection, so equal hashes mean the same transfer. */
	return hash_mix((uint64_t) conn->link.index << 16 | id);
}

void smr_transfer_init(struct smr_transfer *transfer, struct smr_conn *conn,
		       const struct smr_command *command)
{
	transfer->conn = conn;
	transfer->id = command->detail.id;
	transfer->method = command->detail.method;
	transfer->eager = command->detail.eager;
	transfer->active = transfer->asked = transfer->cma_failed = false;
	transfer->commits =
		command->op == SMR_OP_WRITE && command->flags & SMR_SLOT_COMMIT;
	transfer->jobs = 0;
	transfer->error = 0;
	if (command->flags & SMR_SLOT_LONG)
		transfer->remote = command->remote;
	dlist_append(&conn->parked, &transfer->entry);
}

/*
 * What the sender learns from. A method also decides whose cache holds the data
 * afterwards, which the application pays for between transfers. So the time
 * since the last transfer counts too, as far as this one could be to blame.
 */
static uint64_t cost_of(struct smr_transfer *transfer)
{
	struct smr_conn *conn = transfer->conn;
	uint64_t last = conn->finished_at, now = smr_now();
	uint64_t busy = now - MAX(transfer->started, last);

	conn->finished_at = now;
	if (transfer->dest.len != transfer->remote.len)
		return 0;
	return MIN(now - last, BLAME * busy) + 1;
}

static void finish(struct smr_transfer *transfer)
{
	struct smr_conn *conn = transfer->conn;
	struct smr_answer answer = {.id = transfer->id};

	if (unlikely(transfer->commits) && !transfer->error) {
		smr_memory_pin(&conn->port->station, &transfer->dest);
		transfer->error = smr_memory_commit(&transfer->dest);
		smr_memory_unpin(&conn->port->station, &transfer->dest);
	}
	answer.code = transfer->error;
	dlist_remove(&transfer->entry);
	if (transfer->active) {
		hash_remove(&conn->port->transfers, &transfer->by_id);
		answer.value = cost_of(transfer);
	}
	SMR_FAULT("transfer-finished");
	transfer->done(transfer, transfer->error);
	if (!conn->retired)
		smr_conn_respond(conn, answer);
}

void smr_transfer_decline(struct smr_transfer *transfer, int err)
{
	transfer->error = err;
	finish(transfer);
}

static bool finish_if_over(struct smr_transfer *transfer)
{
	if (transfer->jobs ||
	    (transfer->front < transfer->back && !transfer->error))
		return false;
	finish(transfer);
	return true;
}

/* Asks for pieces. It must not take room that a final response is owed. */
static bool ask(struct smr_transfer *transfer)
{
	struct smr_conn *conn = transfer->conn;
	uint16_t code = SMR_RESPONSE_GO;

	if (transfer->asked ||
	    smr_response_backlog(conn->link.out.channel, &conn->answers_out) >=
		    SMR_RESPONSES_SPARE)
		return false;
	if (transfer->eager == SMR_EAGER_NONE)
		code |= SMR_RESPONSE_RESTART;
	smr_conn_respond(conn, (struct smr_answer){transfer->id, code,
						   transfer->dest.len});
	transfer->asked = true;
	conn->rx_seen_at = 0;
	return true;
}

static bool can_read_sender(struct smr_conn *conn)
{
	if (smr_cma_works(&conn->link))
		return true;
	/* Relaxed: advice, which spares later transfers this detour. */
	if (!atomic_load_explicit(&conn->link.in->no_cma, memory_order_relaxed))
		atomic_store_explicit(&conn->link.in->no_cma, 1,
				      memory_order_relaxed);
	return false;
}

static void fall_back_to_sar(struct smr_transfer *transfer)
{
	transfer->method = SMR_METHOD_SAR;
	transfer->eager = SMR_EAGER_NONE;
	transfer->asked = false;
	transfer->cma_failed = true;
	transfer->front = 0;
	transfer->back = transfer->dest.len;
}

void smr_transfer_start(struct smr_transfer *transfer, bool prompt)
{
	struct smr_conn *conn = transfer->conn;
	bool first = dlist_empty(&conn->transfers);

	if (!transfer->dest.len) {
		finish(transfer);
		return;
	}
	transfer->front = 0;
	transfer->back = transfer->dest.len;
	transfer->started = smr_now();
	transfer->active = true;
	if (!prompt)
		transfer->eager = SMR_EAGER_NONE;
	transfer->asked = transfer->eager == SMR_EAGER_ALL;
	dlist_remove(&transfer->entry);
	dlist_append(&conn->transfers, &transfer->entry);
	hash_insert(&conn->port->transfers, &transfer->by_id,
		    hash_of(conn, transfer->id));
	transfer->into_heap = !by_sar(transfer) && !transfer->dest.span_count &&
			      smr_heap_has(&transfer->dest.list);
	if (!by_sar(transfer) && transfer->method != SMR_METHOD_MAPPED &&
	    !can_read_sender(conn))
		fall_back_to_sar(transfer);
	if (first) {
		conn->rx_seen_at = 0;
		if (by_sar(transfer))
			ask(transfer);
	}
	smr_conn_schedule(conn);
}

/* Pieces that were sent before a restart, or before a switch to CMA, drop. */
void smr_transfer_take_piece(struct smr_conn *conn,
			     const struct smr_command *piece)
{
	struct hash_node *node = hash_first(&conn->port->transfers,
					    hash_of(conn, piece->detail.id));
	struct smr_station *station = &conn->port->station;
	struct smr_transfer *transfer;
	size_t offset = piece->tag, len;

	if (!node)
		return;
	transfer = owner_of(node, struct smr_transfer, by_id);
	if (!by_sar(transfer) || offset > transfer->front || transfer->error)
		return;
	len = MIN(piece->detail.len, transfer->dest.len - offset);
	smr_memory_pin(station, &transfer->dest);
	if (!smr_memory_write(&transfer->dest, offset, piece->payload, len))
		transfer->error = FI_EKEYREJECTED;
	smr_memory_unpin(station, &transfer->dest);
	transfer->front = MAX(transfer->front, offset + len);
	finish_if_over(transfer);
}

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
	if (err && !transfer->error) {
		can_read_sender(conn);
		fall_back_to_sar(transfer);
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
	       !transfer->conn->unhelpful;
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
		finish_if_over(next[i]);
	}
	return true;
}

static struct smr_job *job_of(struct smr_conn *conn,
			      const struct smr_offer *offer)
{
	return &conn->link.in->jobs[offer - conn->offers];
}

static struct smr_offer *free_offer(struct smr_conn *conn)
{
	for (unsigned i = 0; i < SMR_JOBS; i++) {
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

static void close_offer(struct smr_offer *offer, bool read_it_here)
{
	struct smr_transfer *transfer = offer->transfer;

	if (read_it_here && !transfer->error && !by_sar(transfer))
		read_range(transfer, offer->offset, offer->len);
	offer->transfer = NULL;
	transfer->jobs--;
	finish_if_over(transfer);
}

enum helper {
	HELPER_IDLE,
	HELPER_BUSY,
	HELPER_FINISHED, /* a job, since we last looked */
};

static enum helper collect_jobs(struct smr_conn *conn)
{
	enum helper helper = HELPER_IDLE;

	for (struct smr_offer *offer = conn->offers;
	     offer < conn->offers + SMR_JOBS; offer++) {
		uint32_t state = offer->transfer ?
					 smr_job_state(job_of(conn, offer)) :
					 SMR_JOB_OFFERED;

		if (state == SMR_JOB_TAKEN) {
			helper = MAX(helper, HELPER_BUSY);
		} else if (state != SMR_JOB_OFFERED) {
			conn->unhelpful |= state != SMR_JOB_DONE &&
					   !offer->transfer->into_heap;
			close_offer(offer, state != SMR_JOB_DONE);
			helper = HELPER_FINISHED;
		}
	}
	return helper;
}

static bool take_back_job(struct smr_conn *conn)
{
	for (unsigned i = 0; i < SMR_JOBS; i++) {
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

/* The oldest transfers, up to the first that goes the other way. */
static unsigned window(struct smr_conn *conn, struct smr_transfer **oldest)
{
	unsigned count = 0;

	dlist_foreach(&conn->transfers, struct smr_transfer, transfer, entry) {
		if (count == WINDOW ||
		    (count && by_sar(transfer) != by_sar(oldest[0])))
			break;
		oldest[count++] = transfer;
	}
	return count;
}

static bool advance_cma(struct smr_conn *conn, struct smr_transfer **oldest,
			unsigned count, enum helper helper)
{
	bool offered = false;

	for (unsigned i = 0; i < count; i++)
		while (is_shared(oldest[i]) && offer_back(oldest[i]))
			offered = true;
	if (offered)
		smr_link_notify(&conn->link);
	else if (helper == HELPER_IDLE && oldest[0]->front >= oldest[0]->back &&
		 take_back_job(conn))
		return true;
	for (unsigned i = 0; i < count; i++) {
		struct smr_transfer *transfer = oldest[i];
		size_t len = front_len(transfer);

		if (!len)
			continue;
		if (!read_fronts(conn, oldest + i, count - i)) {
			len = read_range(transfer, transfer->front, len);
			transfer->front += len;
			finish_if_over(transfer);
		}
		return true;
	}
	return take_back_job(conn);
}

static bool sender_has_stalled(struct smr_conn *conn)
{
	uint64_t now;

	if (conn->port->drowsy)
		return true;
	now = smr_now();
	if (!conn->rx_seen_at)
		conn->rx_seen_at = now;
	return now - conn->rx_seen_at >= STALL;
}

static bool advance_sar(struct smr_conn *conn, struct smr_transfer **oldest,
			unsigned count)
{
	bool moved = false;

	for (unsigned i = 0; i < count; i++)
		moved |= ask(oldest[i]);
	if (conn->rx_seen != conn->rx.pos) {
		conn->rx_seen = conn->rx.pos;
		conn->rx_seen_at = 0;
		/* The sender may be asleep, waiting for the room just made. */
		smr_link_notify(&conn->link);
		return true;
	}
	if (oldest[0]->cma_failed || conn->link.cma == SMR_CMA_REFUSED ||
	    smr_settings.method != SMR_PIN_NONE || !sender_has_stalled(conn) ||
	    !can_read_sender(conn))
		return moved;
	oldest[0]->method = SMR_METHOD_CMA;
	return true;
}

bool smr_transfers_advance(struct smr_conn *conn)
{
	enum helper helper = collect_jobs(conn);
	struct smr_transfer *oldest[WINDOW];
	unsigned count = window(conn, oldest);
	bool moved = helper == HELPER_FINISHED;

	if (!count)
		return moved;
	/* A transfer that fell back to SAR may have left offers behind. */
	if (by_sar(oldest[0]))
		return take_back_job(conn) ||
		       advance_sar(conn, oldest, count) || moved;
	return advance_cma(conn, oldest, count, helper) || moved;
}

void smr_transfers_abort(struct smr_conn *conn)
{
	dlist_foreach(&conn->parked, struct smr_transfer, transfer, entry)
		smr_transfer_decline(transfer, SMR_EGONE);
	dlist_foreach(&conn->transfers, struct smr_transfer, transfer, entry) {
		/* What only awaits a job that was done in time has arrived. */
		if (transfer->front < transfer->back)
			transfer->error = SMR_EGONE;
		finish_if_over(transfer);
	}
	for (struct smr_offer *offer = conn->offers;
	     offer < conn->offers + SMR_JOBS; offer++) {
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

void smr_transfers_abandon(struct smr_conn *conn)
{
	smr_transfers_abort(conn);
	for (struct smr_offer *offer = conn->offers;
	     offer < conn->offers + SMR_JOBS; offer++) {
		if (offer->transfer) {
			offer->transfer->error = SMR_EGONE;
			close_offer(offer, false);
		}
	}
}
