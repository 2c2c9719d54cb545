/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/direct.h"

#include "base/fault.h"
#include "peer/cma.h"
#include "peer/contact.h"
#include "proto/command.h"

/* Bounds one announced write, which is what a close may have to wait for. */
#define DIRECT_CHUNK ((size_t) 1 << 20)

#define KEYS_WAIT (2 * SMR_MSEC)
#define NOTICE_SLOTS 2

/* Whether the peer has read all our commands, notices aside. */
static bool queue_is_drained(struct smr_conn *conn)
{
	return smr_producer_consumed(
		&conn->tx, conn->tx.pos == conn->notice_to ? conn->notice_from :
							     conn->tx.pos);
}

static bool may_overtake(struct smr_conn *conn)
{
	uint64_t order = conn->port->config.order;

	if (conn->fenced && (conn->awaiting || !queue_is_drained(conn)))
		return false;
	conn->fenced = false;
	if (order & SMR_ORDER_AFTER_ACCESS && conn->accesses)
		return false;
	return !(order & SMR_ORDER_AFTER_SEND) || queue_is_drained(conn);
}

static void announce(struct smr_conn *conn, uint32_t number)
{
	/* Release, to the owner's announced(): the bytes of the last write. */
	atomic_store_explicit(&conn->link.out.channel->writing, number,
			      memory_order_release);
}

/* With smr_key_revoke() and smr_link_close(), which fence before they look. */
static int check_standing(struct smr_conn *conn, const struct smr_key_ref *ref)
{
	full_fence();
	if (smr_link_is_gone(&conn->link))
		return SMR_EGONE;
	return smr_key_holds(ref) ? 0 : FI_EKEYREJECTED;
}

/* Both give a positive error that ends the operation, or CMA's negative one. */
static int write_chunk(struct smr_conn *conn, const struct smr_key_ref *ref,
		       const struct iov_list *local,
		       const struct iov_list *remote)
{
	int err;

	announce(conn, smr_keys_number(&conn->link.keys, ref->entry));
	err = check_standing(conn, ref);
	SMR_FAULT("write-announced");
	if (!err)
		err = smr_cma_write(&conn->link, local, remote);
	announce(conn, 0);
	return err;
}

static int read_chunk(struct smr_conn *conn, const struct smr_key_ref *ref,
		      const struct iov_list *local,
		      const struct iov_list *remote)
{
	int err = smr_cma_read(&conn->link, local, remote);
	int standing;

	SMR_FAULT("direct-read");
	standing = check_standing(conn, ref);
	return standing ? standing : err;
}

static int copy_all(struct smr_conn *conn, const struct smr_request *request,
		    const struct smr_memory *target)
{
	bool reads = request->op == SMR_OP_READ;
	const struct smr_key_ref *ref;
	struct iov_list local, remote;
	int err = 0;

	for (size_t done = 0; done < target->len && !err; done += remote.len) {
		if (!smr_memory_slice(target, done, DIRECT_CHUNK, &remote,
				      &ref))
			return FI_EKEYREJECTED;
		iov_slice(&local, reads ? &request->result : &request->payload,
			  done, remote.len);
		err = reads ? read_chunk(conn, ref, &local, &remote) :
			      write_chunk(conn, ref, &local, &remote);
	}
	return err;
}

static bool needs_notice(struct smr_conn *conn,
			 const struct smr_request *request,
			 const struct smr_memory *target)
{
	if (request->flags & FI_REMOTE_CQ_DATA ||
	    conn->link.out.header->counts_accesses)
		return true;
	for (unsigned i = 0; i < target->span_count; i++)
		/* Relaxed: counters are bound before the key is handed out. */
		if (atomic_load_explicit(&target->spans[i].ref.entry->counter,
					 memory_order_relaxed))
			return true;
	return false;
}

/* Room for it was reserved before the access. */
static void post_notice(struct smr_conn *conn,
			const struct smr_request *request)
{
	struct iov_list nothing = {.count = 0};
	struct smr_command notice;

	smr_command_from_request(&notice, request);
	notice.op = SMR_OP_NOTICE;
	notice.flags |= SMR_SLOT_DETAIL;
	if (conn->tx.pos != conn->notice_to)
		conn->notice_from = conn->tx.pos;
	smr_command_post(conn, &notice, &nothing);
	conn->notice_to = conn->tx.pos;
}

/* A wrap holds nothing that an access must follow. */
static bool reserve_notice(struct smr_conn *conn)
{
	uint32_t before = conn->tx.pos;
	bool reserved = smr_producer_reserve(&conn->tx, NOTICE_SLOTS);

	if (conn->tx.pos != before) {
		if (before != conn->notice_to)
			conn->notice_from = before;
		conn->notice_to = conn->tx.pos;
		smr_link_notify(&conn->link);
	}
	return reserved;
}

static int perform(struct smr_conn *conn, const struct smr_request *request)
{
	struct smr_receipt receipt = smr_receipt_for(request);
	struct smr_memory target;
	bool notice;
	int err = smr_memory_from_spans(
		&target, &conn->link.keys, request->spans, request->span_count,
		request->op == SMR_OP_READ ? SMR_RIGHT_READ : SMR_RIGHT_WRITE);

	notice = !err && needs_notice(conn, request, &target);
	/* With the queue full, waiting in it is all that is left. */
	if (notice && !reserve_notice(conn))
		return -FI_EAGAIN;
	if (!err)
		err = copy_all(conn, request, &target);
	if (err < 0)
		return SMR_DIRECT_DECLINED;
	/* Regions close right after their endpoint, which is the real news. */
	if (err && smr_link_is_gone(&conn->link))
		err = SMR_EGONE;
	if (notice && !err)
		post_notice(conn, request);
	conn->port->usage.direct++;
	smr_receipt_issue(conn->port, &receipt, err);
	return 0;
}

int smr_direct_access(struct smr_conn *conn, const struct smr_request *request)
{
	int err;

	if (request->len <= conn->port->config.inject_size ||
	    request->op == SMR_OP_ATOMIC || !may_overtake(conn) ||
	    !smr_cma_works(&conn->link))
		return SMR_DIRECT_DECLINED;
	err = conn->link.has_keys ?
		      0 :
		      smr_contact_keys(&conn->link, smr_now() + KEYS_WAIT);
	if (err)
		return err == -FI_EAGAIN ? err : SMR_DIRECT_DECLINED;
	return perform(conn, request);
}
