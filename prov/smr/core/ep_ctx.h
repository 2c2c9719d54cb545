/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An endpoint context: the data path behind one fid_ep, or behind one context
 * of a scalable endpoint. Calls on it need its lock.
 */
#ifndef SMR_CORE_EP_CTX_H
#define SMR_CORE_EP_CTX_H

#include "base/listener.h"
#include "base/log.h"
#include "core/completion.h"
#include "core/lock.h"
#include "core/peer_map.h"
#include "core/srx.h"
#include "core/transport.h"
#include "mem/buf.h"

#define SMR_TRANSPORTS_MAX 2

/* What operations end with when their peer closes or dies. */
#define SMR_EGONE FI_ECONNRESET

struct smr_envelope;

enum smr_ep_ctx_state {
	SMR_EP_CTX_NEW,
	SMR_EP_CTX_OPEN,
	SMR_EP_CTX_INHERITED, /* from the parent of this process */
};

/* What a counter may be bound to. */
enum smr_cntr_type {
	SMR_CNTR_TYPE_SEND,
	SMR_CNTR_TYPE_RECV,
	SMR_CNTR_TYPE_READ,
	SMR_CNTR_TYPE_WRITE,
	SMR_CNTR_TYPE_REMOTE_READ,
	SMR_CNTR_TYPE_REMOTE_WRITE,
	SMR_CNTR_TYPE_COUNT,
};

static inline uint64_t smr_cntr_type_direction(enum smr_cntr_type cntr_type)
{
	return cntr_type == SMR_CNTR_TYPE_RECV ||
			       cntr_type >= SMR_CNTR_TYPE_REMOTE_READ ?
		       FI_RECV :
		       FI_TRANSMIT;
}

struct smr_traffic {
	uint64_t sent;
	uint64_t sent_bytes;
	uint64_t received;
	uint64_t received_bytes;
};

/* Counts for "smr top". The first two are of RMA and atomic operations. */
struct smr_usage {
	uint64_t accesses; /* begun here */
	uint64_t served;   /* that peers sent here */

	/* The part of all operations that went to other machines. */
	uint64_t network_accesses;
	uint64_t network_sent;
	uint64_t network_sent_bytes;
};

enum smr_publish_stage {
	SMR_PUBLISH_CHECK,   /* may the message wait in the backlog? */
	SMR_PUBLISH_RESERVE, /* it is about to be sent, unless this fails */
	SMR_PUBLISH_COMMIT,  /* nothing can stop it, and no peer sees it yet */
};

/* The journal's three hooks. Each is NULL unless the context needs it. */
struct smr_journal {
	int (*before_publish)(struct smr_conn *conn,
			      const struct smr_request *request,
			      enum smr_publish_stage stage);

	/* A receive has ended, and has just queued a completion or has none. */
	void (*on_completion)(const struct smr_envelope *envelope, bool queued);

	/* May give the new connection a session. Fails only without memory. */
	int (*on_connect)(struct smr_conn *conn);

	uint64_t id; /* of the file that sends are recorded in, or 0 */
	struct smr_recorder *recorder;
	struct smr_position *position; /* NULL unless it was restored */
};

enum smr_stall_cause {
	SMR_STALL_NONE,
	SMR_STALL_THROTTLED,
	SMR_STALL_TX_SIZE,
	SMR_STALL_RX_SIZE,
};

/* The oldest refusal that nothing has overcome; see stall.h. */
struct smr_stall {
	enum smr_stall_cause cause;
	bool was_repeated; /* since the last tick */
	bool has_warned;
	struct smr_conn *conn;
	uint64_t since;
	uint64_t progress_count;
};

/* Fixed by the time the context opens. */
struct smr_ep_ctx_config {
	size_t tx_size;
	bool caps_sends; /* open messages count towards tx_size */
	size_t inject_size;
	uint64_t order;	     /* FI_ORDER_* as negotiated */
	uint64_t timeout;    /* added to a first send's wait for contact */
	bool connected;	     /* to one peer, once */
	bool datagrams;	     /* FI_EP_DGRAM */
	bool directed;	     /* FI_DIRECTED_RECV */
	bool reports_source; /* FI_SOURCE */
	bool serves_mpich;   /* see mpich.h */
	bool reports_unknown_source; /* FI_SOURCE_ERR */
};

struct smr_ep_ctx {
	/* The first is shared memory. A NULL ends the list. */
	struct smr_transport *transports[SMR_TRANSPORTS_MAX + 1];
	struct smr_lock *lock;
	struct smr_srx *srx;
	struct smr_cqueue *tx_cq;
	struct smr_cqueue *rx_cq;
	bool plain_recvs; /* a receive ends in one queue entry, no more */
	_Atomic bool has_mr_cache; /* of a peer's heap, now or earlier */
	bool may_sleep;		   /* a thread has slept on it before */
	bool arming;		   /* about to sleep: put off no work */
	_Atomic bool
		is_disconnected; /* from the peer that it was connected to */
	enum smr_ep_ctx_state state;
	struct smr_map map;
	struct smr_ep_ctx_config config;
	struct smr_counter *counters[SMR_CNTR_TYPE_COUNT];
	struct smr_keys *keys; /* the domain's */
	struct smr_hmem *hmem; /* the domain's; NULL without FI_HMEM */
	struct smr_pin pin;

	struct dlist conns;
	size_t local_peers; /* connections to other processes of this machine */
	size_t ops_open;
	size_t sends_open; /* those of them that are messages, and have gone */
	struct smr_stall stall;
	struct dlist triggers;
	struct dlist due_triggers; /* under a lock of trigger.c */
	struct smr_journal journal;
	struct smr_traffic past; /* of connections that have ended */
	struct smr_usage usage;
	uint32_t polls; /* so far, if there is a second transport */

	struct smr_listener listener; /* holds our name */
	struct smr_name alias;	      /* the source of its messages, if set */
	uint64_t cm_cookie; /* FI_EP_MSG: a peer must have the same; or 0 */
	int rank;	    /* in its job, or -1 */
	struct smr_srx own_srx;
};

#define smr_foreach_transport(ctx, transport)                                  \
	for (struct smr_transport *const *at_ = (ctx)->transports, *transport; \
	     (transport = *at_); at_++)

/* Keeps a connected context from contacting its peer again. Needs no lock. */
static inline void smr_ep_ctx_disconnect(struct smr_ep_ctx *ctx)
{
	/* Relaxed: the lock, or the event that follows, orders it. */
	atomic_store_explicit(&ctx->is_disconnected, true,
			      memory_order_relaxed);
}

static inline bool smr_ep_ctx_tx_is_full(const struct smr_ep_ctx *ctx)
{
	return ctx->ops_open >= ctx->config.tx_size &&
	       (ctx->config.caps_sends ||
		ctx->ops_open - ctx->sends_open >= ctx->config.tx_size);
}

/* 0 for an open context; otherwise logs why it cannot be used. */
int smr_ep_ctx_check(const struct smr_ep_ctx *ctx);

/* The first transport drives the second: see poll_at_times. */
static inline void smr_ep_ctx_progress(struct smr_ep_ctx *ctx)
{
	ctx->transports[0]->ops->progress(ctx->transports[0]);
}

/* Needs no lock: see wake in struct smr_transport_ops. */
static inline void smr_ep_ctx_wake(struct smr_ep_ctx *ctx, bool always)
{
	ctx->transports[0]->ops->wake(ctx->transports[0], always);
}

/* The transport by which the context reaches this name, or NULL. */
struct smr_transport *smr_ep_ctx_route(struct smr_ep_ctx *ctx,
				       const struct smr_name *name);

/* Starts to contact a name, and waits for that until the deadline. */
int smr_ep_ctx_contact(struct smr_ep_ctx *ctx, const struct smr_name *name,
		       uint64_t deadline);

/* Reports the end of an operation, to the queue and the counter. */
void smr_tx_comp_write(struct smr_ep_ctx *ctx,
		       const struct smr_tx_comp *tx_comp, int err);

static ALWAYS_INLINE enum smr_cntr_type smr_cntr_type_of(uint64_t kind)
{
	if (kind & FI_SEND)
		return SMR_CNTR_TYPE_SEND;
	return kind & FI_READ ? SMR_CNTR_TYPE_READ : SMR_CNTR_TYPE_WRITE;
}

/* The same for a success, once the queue, if any, is known to have room. */
static ALWAYS_INLINE void smr_tx_comp_write_fast(struct smr_ep_ctx *ctx,
						 struct smr_tx_comp tx_comp)
{
	if (tx_comp.wanted && ctx->tx_cq)
		smr_cqueue_add_plain(ctx->tx_cq, tx_comp.context, tx_comp.kind);
	smr_counter_count(ctx->counters[smr_cntr_type_of(tx_comp.kind)], 0);
}

/* Prepares to sleep on the wait_fds. False if there is more to do first. */
bool smr_ep_ctx_trywait(struct smr_ep_ctx *ctx);

#endif
