/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A connection: what the core knows of one incarnation of a peer, that is, of
 * one endpoint opened under its name. A transport embeds it in its own struct.
 */
#ifndef SMR_CORE_CONN_H
#define SMR_CORE_CONN_H

#include "core/ep_ctx.h"

/*
 * What a receiver that is short of room asks of a sender: see backpressure.h.
 */
enum smr_restraint {
	SMR_RESTRAIN_RENDEZVOUS = 1 << 0, /* send only headers if you can */
	SMR_RESTRAIN_THROTTLED = 1 << 1,  /* send no messages... */
	SMR_RESTRAIN_HEADERS = 1 << 2,	  /* ...except headers */
	SMR_RESTRAIN_ALL = 7,
};

static inline bool smr_restraints_refuse(unsigned restraints, bool is_header)
{
	return restraints & SMR_RESTRAIN_THROTTLED &&
	       !(is_header && restraints & SMR_RESTRAIN_HEADERS);
}

/* The journal's end of a connection, which it attaches in on_connect. */
struct smr_session {
	/* Gives an arriving message its place in the sender's journal. */
	void (*number)(struct smr_conn *conn, struct smr_envelope *envelope);

	/* Takes an SMR_OP_JOURNAL command. -FI_EIO if it is malformed. */
	int (*receive)(struct smr_conn *conn, unsigned kind, uint64_t first,
		       uint64_t second);

	/*
	 * Does a bounded amount. False if all that is left waits for the peer.
	 */
	bool (*progress)(struct smr_conn *conn);
	void (*close)(struct smr_conn *conn);
	bool has_work;
};

/* What a transport learns of its peer at first contact. */
struct smr_peer_info {
	uint64_t journal; /* in which it records what it sends, or 0 */
	int rank;	  /* in its job, or -1 */
	bool is_restored; /* it will ask for a replay */
};

struct smr_conn {
	struct smr_ep_ctx *ctx;
	struct smr_peer *source; /* reported for its messages */
	struct smr_traffic traffic;
	const struct smr_conn_ops *ops;
	struct smr_transport *transport;
	struct smr_peer *peer;
	struct smr_peer_info info;
	struct dlist entry;
	struct dlist work;

	/* The transport keeps these counts. */
	uint32_t awaiting;	/* operations that the peer has yet to end */
	uint32_t accesses;	/* the RMA and atomics among them */
	uint32_t long_accesses; /* those that take several steps */
	uint32_t receiving;	/* transfers into our memory */

	struct dlist backlog;  /* operations that wait for earlier ones */
	struct dlist deferred; /* unexpected payloads to be fetched */
	bool has_fastpath;
	bool fenced; /* direct access must wait for the queue to drain */
	bool peer_awaits_room; /* wake it after reading commands */
	bool is_closed;

	/* See backpressure.h. */
	struct dlist restrained;
	uint32_t stalled_ticks;
	uint8_t restraints;
	bool was_admitted; /* an unexpected message, since the last tick */

	struct smr_session *session;
	const struct smr_request *unrecorded; /* to be journalled as it goes */
};

/*
 * Adds a zeroed connection whose ops, transport, peer, source and info are set,
 * and takes over a reference to both peers. Fails only without memory.
 */
int smr_conn_open(struct smr_conn *conn);

/* Detaches it, so that the peer can reconnect. Its operations have ended. */
void smr_conn_close(struct smr_conn *conn);

/* Forgets a closed connection, which the transport can then free. */
void smr_conn_release(struct smr_conn *conn);

/* Queues it for the transport's next progress, and wakes a sleeping thread. */
static inline void smr_conn_schedule(struct smr_conn *conn)
{
	if (dlist_empty(&conn->work))
		dlist_append(&conn->transport->work, &conn->work);
	/* A context that is arming checks its work before it sleeps. */
	if (unlikely(conn->ctx->may_sleep) && !conn->ctx->arming)
		smr_ep_ctx_wake(conn->ctx, false);
}

/*
 * Calls work_on for up to budget scheduled connections, each of which is first
 * taken off the list. True if any call was.
 */
bool smr_conns_work(struct smr_transport *transport, size_t budget,
		    bool (*work_on)(struct smr_conn *conn));

/* The orders in which something follows an RMA, and an RMA follows a send. */
#define SMR_ORDER_AFTER_ACCESS                                               \
	(FI_ORDER_RAR | FI_ORDER_RAW | FI_ORDER_WAR | FI_ORDER_WAW |         \
	 FI_ORDER_SAR | FI_ORDER_SAW | FI_ORDER_RMA_RAR | FI_ORDER_RMA_RAW | \
	 FI_ORDER_RMA_WAR | FI_ORDER_RMA_WAW)

#define SMR_ORDER_AFTER_SEND (FI_ORDER_RAS | FI_ORDER_WAS)

static inline bool smr_conn_follows_long_access(const struct smr_conn *conn)
{
	return conn->long_accesses &&
	       conn->ctx->config.order & SMR_ORDER_AFTER_ACCESS;
}

/* Allows the inline paths of api/fastpath.h, unless something must go first. */
void smr_conn_update_fastpath(struct smr_conn *conn);

/* Call once a send can no longer fail, just before the peer can see it. */
static ALWAYS_INLINE void smr_conn_before_publish(struct smr_conn *conn)
{
	if (unlikely(conn->unrecorded))
		conn->ctx->journal.before_publish(conn, conn->unrecorded,
						  SMR_PUBLISH_COMMIT);
}

static inline struct smr_label smr_conn_label(const struct smr_conn *conn)
{
	return smr_label_of(&conn->peer->name, conn->info.rank);
}

/* Of all the context's connections, past and present. */
struct smr_traffic smr_ep_ctx_traffic(const struct smr_ep_ctx *ctx);

#endif
