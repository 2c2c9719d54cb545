/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_API_FASTPATH_H
#define SMR_API_FASTPATH_H

/*
 * The inline paths of the data calls, which go straight to shared memory. Each
 * either does the whole call, or nothing. A feature turns them off through data
 * that they read anyway, so it costs them no test.
 */

#include <rdma/fi_tagged.h>

#include "api/ep_fid.h"
#include "core/recv.h"
#include "shm/mr_cache.h"
#include "shm/poll.h"
#include "shm/rma_word.h"
#include "shm/send.h"

static ALWAYS_INLINE void smr_fast_progress(struct smr_ep_ctx *ctx)
{
	smr_progress(smr_shm_of(ctx->transports[0]));
}

static ALWAYS_INLINE bool smr_has_mr_cache(struct fid_ep *ep)
{
	struct smr_ep_fid *ep_fid = smr_ep_fid_of(ep);

	/* Relaxed: see smr_mapped_remember(). */
	return unlikely(atomic_load_explicit(&ep_fid->ctx->has_mr_cache,
					     memory_order_relaxed)) &&
	       !(ep_fid->slowpaths & FI_TRANSMIT);
}

/* True if the fast path has started the RMA; if not, it has done nothing. */
static ALWAYS_INLINE bool smr_ep_fid_try_word(struct smr_ep_fid *ep_fid,
					      const struct smr_rma_word *word)
{
	return !(word->flags & ~SMR_PLAIN_ACCESS_FLAGS) &&
	       !(ep_fid->slowpaths & FI_TRANSMIT) &&
	       smr_rma_word_send(ep_fid->ctx, word);
}

/* One buffer to send, as the calls without a vector describe it. */
struct smr_send_call {
	struct smr_fast_message message;
	fi_addr_t addr;
	void *context;
	bool inject;
};

/*
 * Returns the connection to notify, or NULL if it has done nothing. A multislot
 * message takes several slots of the command queue.
 */
static ALWAYS_INLINE struct smr_shm_conn *
smr_send_fast_on(struct smr_ep_fid *ep_fid, struct smr_send_call call,
		 bool multislot)
{
	size_t limit = call.inject ? ep_fid->fast_inject_limit :
				     ep_fid->fast_send_limit;
	struct smr_ep_ctx *ctx = ep_fid->ctx;
	struct smr_shm_conn *conn;

	if (multislot ? limit <= SMR_SLOT_BODY : call.message.len >= limit)
		return NULL;
	conn = smr_send_fast_conn(ctx, call.addr);
	if (unlikely(!conn ||
		     (!call.inject && !smr_cqueue_has_room(ctx->tx_cq))))
		return NULL;
	if (!multislot)
		smr_send_fast(conn, call.message);
	else if (!smr_send_multislot(conn, call.message))
		return NULL;
	if (!call.inject)
		smr_cqueue_add_plain(ctx->tx_cq, call.context,
				     smr_send_kind(call.message.op));
	return conn;
}

/* True if the message was sent. */
static ALWAYS_INLINE bool smr_try_inline_send(struct fid_ep *ep, bool locked,
					      struct smr_send_call call,
					      bool multislot)
{
	struct smr_ep_fid *ep_fid = smr_ep_fid_of(ep);
	struct smr_lock *held = smr_lock(locked ? ep_fid->ctx->lock : NULL);
	struct smr_shm_conn *conn = smr_send_fast_on(ep_fid, call, multislot);

	if (likely(conn))
		smr_link_notify(&conn->link);
	smr_unlock(held);
	return conn;
}

static ALWAYS_INLINE bool smr_try_send(struct fid_ep *ep, bool locked,
				       struct smr_send_call call)
{
	/* Test the length first, so that a longer message skips the lock. */
	return (!locked || call.message.len <= SMR_SLOT_BODY) &&
	       smr_try_inline_send(ep, locked, call, false);
}

/* True if the receive was posted. */
static ALWAYS_INLINE bool smr_try_recv(struct fid_ep *ep, bool locked,
				       struct smr_fast_recv call)
{
	struct smr_ep_fid *ep_fid = smr_ep_fid_of(ep);
	struct smr_lock *held = smr_lock(locked ? ep_fid->ctx->lock : NULL);
	bool posted = ep_fid->fast_recvs && smr_recv_fast(ep_fid->ctx, call);

	smr_unlock(held);
	return posted;
}

#endif
