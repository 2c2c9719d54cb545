/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/rma_direct.h"

#include "base/fault.h"
#include "shm/command.h"
#include "shm/hazard.h"
#include "shm/peer_mem.h"
#include "shm/rma_mapped.h"
#include "shm/setup/cma.h"
#include "shm/setup/ctrl.h"

/* Bounds one write under a hazard, which a close may have to wait for. */
#define DIRECT_CHUNK ((size_t) 1 << 20)

#define KEYS_WAIT (2 * SMR_MSEC)
#define NOTIFY_SLOTS 2

/*
 * Where the notifications at the end of the ring begin, or the position if
 * there are none. The message count detects a position that has wrapped.
 */
static uint32_t notifications_start(const struct smr_shm_conn *conn)
{
	return conn->tx.ring.pos == conn->tx.notify_to &&
			       conn->base.traffic.sent == conn->tx.notify_sent ?
		       conn->tx.notify_from :
		       conn->tx.ring.pos;
}

static void record_notifications(struct smr_shm_conn *conn, uint32_t from)
{
	conn->tx.notify_from = from;
	conn->tx.notify_to = conn->tx.ring.pos;
	conn->tx.notify_sent = conn->base.traffic.sent;
}

/* Whether the peer has read all our commands, notifications aside. */
static bool queue_is_drained(struct smr_shm_conn *conn)
{
	return smr_producer_consumed(&conn->tx.ring, notifications_start(conn));
}

static bool may_overtake(struct smr_shm_conn *conn)
{
	uint64_t order = conn->base.ctx->config.order;

	if (smr_rx_flags_load(conn->link.out.channel) & SMR_RX_FLAG_BEHIND)
		return false;
	if (conn->base.fenced &&
	    (conn->base.awaiting || !queue_is_drained(conn)))
		return false;
	conn->base.fenced = false;
	if (order & SMR_ORDER_AFTER_ACCESS && conn->base.accesses)
		return false;
	return !(order & SMR_ORDER_AFTER_SEND) || queue_is_drained(conn);
}

/* Both give a positive error that ends the operation, or CMA's negative one. */
static int write_chunk(struct smr_shm_conn *conn, const struct smr_key_ref *ref,
		       const struct iov_list *local,
		       const struct iov_list *remote)
{
	bool in_heap = ref->entry->traits & SMR_TRAIT_HEAP;
	int err;

	smr_access_lift_veto(conn->link.out.channel);
	smr_hazard_set(conn,
		       ref->entry->number | (in_heap ? 0 : SMR_ACCESS_BY_CMA));
	err = smr_hazard_check(conn, ref);
	SMR_FAULT("write-announced");
	if (!err)
		err = smr_peer_write(&conn->link, local, remote, in_heap);
	smr_hazard_set(conn, 0);
	smr_access_after_write();
	/* A veto most likely means that this region has closed. */
	return err == -ECANCELED ? smr_hazard_check(conn, ref) ?: err : err;
}

static int read_chunk(struct smr_shm_conn *conn, const struct smr_key_ref *ref,
		      const struct iov_list *local,
		      const struct iov_list *remote)
{
	int err, valid;

	smr_access_before_read();
	err = smr_peer_read(&conn->link, local, remote,
			    ref->entry->traits & SMR_TRAIT_HEAP);
	SMR_FAULT("direct-read");
	valid = smr_hazard_check(conn, ref);
	return valid ? valid : err;
}

static int copy_all(struct smr_shm_conn *conn,
		    const struct smr_request *request,
		    const struct smr_buf *target)
{
	bool reads = request->op == SMR_OP_READ;
	const struct smr_key_ref *ref;
	struct iov_list local, remote;
	int err = 0;

	for (size_t done = 0; done < target->len && !err; done += remote.len) {
		if (!smr_buf_slice(target, done, DIRECT_CHUNK, &remote, &ref))
			return FI_EKEYREJECTED;
		iov_slice(&local, reads ? &request->result : &request->payload,
			  done, remote.len);
		err = reads ? read_chunk(conn, ref, &local, &remote) :
			      write_chunk(conn, ref, &local, &remote);
	}
	return err;
}

static bool needs_notify(struct smr_shm_conn *conn,
			 const struct smr_request *request,
			 const struct smr_buf *target)
{
	for (unsigned i = 0; i < target->span_count; i++)
		if (smr_target_counts(conn, target->spans[i].ref.entry))
			return true;
	return request->flags & FI_REMOTE_CQ_DATA;
}

/* Room for it was reserved before the access. */
static void post_notify(struct smr_shm_conn *conn,
			const struct smr_request *request)
{
	struct iov_list nothing = {.count = 0};
	uint32_t from = notifications_start(conn);
	struct smr_command notify;

	smr_command_from_request(&notify, request);
	notify.op = SMR_OP_RMA_NOTIFY;
	notify.detail.method = request->op;
	notify.flags |= SMR_SLOT_DETAIL;
	smr_command_post(conn, &notify, &nothing);
	record_notifications(conn, from);
}

/* A wrap holds nothing that an access must follow. */
static bool reserve_notify(struct smr_shm_conn *conn)
{
	uint32_t before = conn->tx.ring.pos, from = notifications_start(conn);
	bool reserved = smr_producer_reserve(&conn->tx.ring, NOTIFY_SLOTS);

	if (conn->tx.ring.pos != before) {
		record_notifications(conn, from);
		smr_link_notify(&conn->link);
	}
	return reserved;
}

static bool suits_cma(struct smr_shm_conn *conn,
		      const struct smr_request *request)
{
	return request->len > conn->base.ctx->config.inject_size &&
	       request->op != SMR_OP_ATOMIC && smr_cma_works(&conn->link);
}

static int perform(struct smr_shm_conn *conn, const struct smr_request *request)
{
	struct smr_tx_comp tx_comp = smr_tx_comp_for(request);
	struct smr_buf target;
	bool notify;
	int unmapped;
	int err = smr_buf_from_spans(&target, &conn->link.keys, request->spans,
				     request->span_count,
				     smr_request_rights(request));

	/* Only the target can reach its device. */
	if (!err && target.device)
		return SMR_DIRECT_DECLINED;
	unmapped = err ? 0 : smr_mapped_prepare(conn, request, &target);
	if (unmapped == -FI_EKEYREJECTED)
		err = FI_EKEYREJECTED;
	else if (unmapped && !suits_cma(conn, request))
		return unmapped == -FI_EAGAIN ? unmapped : SMR_DIRECT_DECLINED;
	notify = !err && needs_notify(conn, request, &target);
	/* With no room to notify, there is none to queue the access either. */
	if (notify && !reserve_notify(conn))
		return -FI_EAGAIN;
	if (!err)
		err = request->op == SMR_OP_ATOMIC ?
			      smr_mapped_atomic(conn, request, &target) :
			      copy_all(conn, request, &target);
	if (err < 0)
		return SMR_DIRECT_DECLINED;
	/* If the endpoint has closed too, report that, not the bad key. */
	if (err && smr_link_is_gone(&conn->link))
		err = SMR_EGONE;
	if (notify && !err)
		post_notify(conn, request);
	else if (!err && !unmapped)
		smr_mapped_remember(conn, request, &target);
	conn->shm->usage.direct++;
	smr_tx_comp_write(conn->base.ctx, &tx_comp, err);
	return 0;
}

int smr_direct_access(struct smr_shm_conn *conn,
		      const struct smr_request *request)
{
	int err;

	if ((!smr_direct_may_map(conn) && !suits_cma(conn, request)) ||
	    !iov_is_host(&request->payload) || !iov_is_host(&request->result))
		return SMR_DIRECT_DECLINED;
	/* Only the target can commit, and atomics always stay in order. */
	if (request->flags & FI_COMMIT_COMPLETE || !may_overtake(conn) ||
	    (request->op == SMR_OP_ATOMIC && conn->base.accesses))
		return SMR_DIRECT_DECLINED;
	err = smr_ctrl_keys(&conn->link, smr_now() + KEYS_WAIT);
	if (err)
		return err == -FI_EAGAIN ? err : SMR_DIRECT_DECLINED;
	return perform(conn, request);
}
