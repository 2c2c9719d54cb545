/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_CORE_EP_CTX_H
#define SMR_CORE_EP_CTX_H

/*
 * A context is the data path of one endpoint, or of one of its contexts: all
 * that libfabric's objects are a front for. Calls on it need its lock.
 */

#include "core/completion.h"
#include "core/lock.h"
#include "core/peer_map.h"
#include "core/srx.h"
#include "shm/method/tuner.h"
#include "shm/setup/shm_ep.h"

#define SMR_HOT_MAX 16

struct smr_conn;
struct smr_position;
struct smr_recorder;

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

/* Payloads that this context has sent, other than inline, by how they went. */
struct smr_usage {
	uint64_t pooled;
	uint64_t by_method[SMR_METHOD_COUNT];
	uint64_t fallbacks; /* transfers that began again by SAR */
	struct smr_volume {
		uint64_t messages;
		uint64_t bytes;
	} long_messages[SMR_METHOD_COUNT], pooled_messages;
	uint64_t accesses; /* RMA and atomic operations begun */
	uint64_t direct;   /* those of them that needed nothing of the target */
	uint64_t served;   /* those that peers sent here */
};

static inline void smr_volume_add(struct smr_volume *volume, size_t len)
{
	volume->messages++;
	volume->bytes += len;
}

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
	bool caps_sends; /* messages that await a response count towards it */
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
	/* The connections that every poll looks at. The rest ring. */
	uint32_t hot_count;
	uint32_t polls_to_review;
	struct smr_header *header;
	struct dlist work; /* connections with something to do */
	struct smr_conn *hot[SMR_HOT_MAX];

	struct smr_lock *lock;
	struct smr_srx *srx;
	struct smr_cqueue *tx_cq;
	struct smr_cqueue *rx_cq;
	bool plain_recvs; /* a receive ends in one queue entry, no more */
	_Atomic bool has_mr_cache; /* onto a peer's heap, now or earlier */
	struct smr_map map;

	struct smr_ep_ctx_config config;
	struct smr_counter *counters[SMR_CNTR_TYPE_COUNT];
	enum smr_ep_ctx_state state;
	bool unfenced; /* a sender may think that we still poll it */
	bool arming; /* about to sleep: wait for nothing that can be done now */
	_Atomic bool
		is_disconnected; /* from the peer that it was connected to */

	struct dlist conns;
	size_t local_peers; /* connections to other processes */
	struct smr_conn **by_channel;
	size_t channel_count;
	size_t next_inspected;

	struct bufpool ops;
	size_t ops_open;
	size_t sends_open; /* those of them that are messages, and have gone */
	struct smr_stall stall;
	struct hash_table rndvs;
	void *spare_reply;
	struct dlist triggers;
	struct dlist due_triggers; /* under a lock of trigger.c */

	struct smr_recorder *recorder; /* NULL unless it keeps a journal */
	struct smr_position *position; /* NULL unless it was restored */

	struct smr_traffic past; /* of connections that have ended */
	struct smr_usage usage;
	/* Peers on compact channels share a tuner, by distance and by CMA. */
	struct smr_tuner *shared_tuners[2][2];
	struct smr_srx own_srx;
	struct smr_shm_ep shm;
};

/* The caller then sets the config, queues, counters, table and keys. */
int smr_ep_ctx_init(struct smr_ep_ctx *ctx, const struct smr_name *name,
		    size_t rx_size, bool locking);
int smr_ep_ctx_open(struct smr_ep_ctx *ctx);

/* Follows a change to the queues or counters of an open context. */
void smr_ep_ctx_update_bindings(struct smr_ep_ctx *ctx);

/*
 * Takes away the queue and counters of FI_TRANSMIT or FI_RECV, and drops the
 * operations of that direction. If a peer is working on one of those, the
 * other direction's transfers fail too. smr_conn_mgr_await_writers() must
 * follow.
 */
void smr_ep_ctx_close_direction(struct smr_ep_ctx *ctx, uint64_t direction);

/*
 * Drops all operations silently, but fails a shared srx's receives that it
 * was filling. No peer touches their buffers afterwards.
 */
void smr_ep_ctx_destroy(struct smr_ep_ctx *ctx);

/* Keeps a connected context from calling its peer again. Needs no lock. */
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

/* Gives back the memory that a flood of sends took, once they have ended. */
void smr_ep_ctx_trim(struct smr_ep_ctx *ctx);

/* 0 for an open context; otherwise logs why it cannot be used. */
int smr_ep_ctx_check(const struct smr_ep_ctx *ctx);

void smr_log_out_of_memory(const char *what);

/* Logs what could not be allocated. Inline, so that checkers see the error. */
static inline int smr_out_of_memory(const char *what)
{
	smr_log_out_of_memory(what);
	return -FI_ENOMEM;
}

struct smr_traffic smr_ep_ctx_traffic(const struct smr_ep_ctx *ctx);

#endif
