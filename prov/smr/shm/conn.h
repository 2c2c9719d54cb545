/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_SHM_CONN_H
#define SMR_SHM_CONN_H

/* A connection: the protocol's state for one link. */

#include "core/ep_ctx.h"
#include "shm/wire/distance.h"
#include "shm/wire/pool.h"
#include "shm/wire/response.h"
#include "shm/wire/ring.h"

/* What operations end with when their peer closes or dies. */
#define SMR_EGONE FI_ECONNRESET

/* A value that no rx flags has. */
#define SMR_RX_FLAG_NEVER UINT32_MAX

/* CMA copies up to this long share a system call, much of their cost. */
#define SMR_CMA_BATCHED ((size_t) 128 * 1024)

struct smr_request;
struct smr_sender;
struct smr_rndv_rx;
struct smr_tuner;

/* Our own record of a chunk, since the peer can write the shared one. */
struct smr_chunk_record {
	struct smr_rndv_rx *rndv; /* NULL while the chunk is free */
	size_t offset;
	size_t len;
};

/* The registration in the peer's heap that was used last; see shm/mr_cache.h.
 */
struct smr_mr_cache {
	uint64_t key;
	uint64_t base;
	uint64_t len;
	char *local;
	struct smr_key_ref ref;
	uint32_t number;
	uint32_t rights;  /* 0 while there is none */
	bool needs_fence; /* either side lacks smr_fence_everywhere() */
};

/*
 * A fenced message that completes at its match. Its response says that all the
 * sender's earlier messages have been matched too.
 */
struct smr_match_fence {
	enum {
		SMR_FENCE_NONE,
		SMR_FENCE_ARRIVING,
		SMR_FENCE_MATCHED, /* but perhaps not those before it */
	} state;
	uint32_t id;
	uint64_t number;  /* among the connection's messages */
	uint64_t arrival; /* among the unexpected ones of all senders */
};

/* Responses to the peer's messages; see ack.h. */
struct smr_acks {
	uint32_t *ids; /* of the held ones, oldest first */
	uint32_t held;
	uint32_t owed; /* to messages that have not ended */
	uint32_t capacity;
	uint32_t head;	   /* of the response queue, as last read */
	uint64_t messages; /* so far, up to the last that awaits a response */
	struct smr_match_fence fence;
	bool lost_failure; /* so nothing more is acknowledged cumulatively */
	bool is_closing;
};

struct smr_conn {
	struct smr_link link; /* first: the service thread allocates us */
	struct smr_ep_ctx *ctx;

	/* What we send. */
	struct smr_producer tx;
	uint32_t fast_rx_flags; /* the rx flags value that allows the fast send
				 */
	uint32_t awaiting;	/* operations that the peer has yet to end */
	struct smr_response_cursor resp_in;
	struct smr_pool tx_pool;
	struct smr_distance distance;
	struct dlist ops;
	struct dlist sar_txs;
	struct dlist backlog;
	uint32_t long_ops;
	uint32_t split_ops;
	uint32_t accesses;
	uint32_t long_accesses;
	bool may_be_acked; /* cumulatively, as many operations have been open */
	uint32_t pool_mark;   /* after our last command with a pool buffer */
	uint32_t notify_from; /* the commands from here to notify_to... */
	uint32_t
		notify_to; /* ...are notifications, which nothing need follow */
	uint16_t next_chunk;
	uint16_t bulk_turn;
	uint64_t notify_sent; /* traffic.sent as of notify_to */
	size_t bulk_due; /* bytes to send before we ask for the bulk pool */
	uint64_t
		no_buffer_since; /* since when no inject buffer has been free */
	struct smr_tuner *tuner; /* NULL on a compact channel */
	bool has_guessed_distance;
	struct smr_mr_cache mr_cache;

	/* What we receive. */
	struct smr_consumer rx;
	struct smr_peer *source;
	struct smr_response_cursor resp_out;
	struct smr_acks acks;
	struct smr_pool rx_pool;
	struct dlist rndvs;  /* that have a destination, oldest first */
	struct dlist parked; /* that have none yet */
	struct dlist lazy;   /* unexpected payloads to be pulled */
	struct smr_chunk_record
		*chunk_records; /* SMR_COPY_CHUNKS of them, from the first on */
	uint32_t next_record;
	uint32_t rx_seen;     /* rx.pos when transfers last looked */
	uint64_t rx_seen_at;  /* since when it has stood there */
	uint64_t finished_at; /* of the last transfer */

	/* The journal: see recorder.h and recovery.h. */
	const struct smr_request *unrecorded; /* during its send */
	struct smr_sender *sender; /* if we count what the peer records */
	uint64_t sent_up_to;	   /* of our position, up to this number */
	uint64_t sent_trim;
	bool recovering;

	struct smr_traffic traffic;
	struct smr_peer *peer;
	struct dlist entry;
	struct dlist work;
	struct dlist restrained; /* see backpressure.h */
	uint32_t stalled_ticks;
	uint32_t reviewed;   /* activity, as of the last review */
	uint32_t rx_flags;   /* of our channel */
	uint32_t drained_at; /* tx.pos when smr_conn_ask_room() saw no queue */
	bool confirmed;	     /* the peer's channel is ours to write */
	bool fenced; /* direct access must wait for the queue to drain */
	bool hot;
	uint8_t unshared_left; /* split transfers to go, after a failed chunk */
	bool read_failed;      /* our last one of its memory */
	bool made_room;	       /* for replies, since we last said so */
	bool short_of_memory;  /* its next command waits for some */
	bool was_admitted;     /* an unexpected message, since the last tick */
	bool damaged;
	bool is_closed;
};

static inline struct smr_conn *smr_conn_of(struct smr_link *link)
{
	return (struct smr_conn *) link;
}

static inline void smr_traffic_add(struct smr_traffic *sum,
				   const struct smr_traffic *more)
{
	sum->sent += more->sent;
	sum->sent_bytes += more->sent_bytes;
	sum->received += more->received;
	sum->received_bytes += more->received_bytes;
}

/* Has progress come back to the connection, even if a thread is asleep. */
void smr_conn_schedule(struct smr_conn *conn);

/* Follows a refused command: has the peer wake us once it has read on. */
void smr_conn_ask_room(struct smr_conn *conn);

/* The peer's half of that, for when it has answered the bell. */
static inline void smr_conn_notify_room(struct smr_conn *conn)
{
	_Atomic uint32_t *asked = &conn->link.in->wants_room;

	/* Acquire, from smr_conn_ask_room(): its sleep has begun. */
	if (unlikely(atomic_load_explicit(asked, memory_order_relaxed)) &&
	    atomic_exchange_explicit(asked, 0, memory_order_acquire))
		smr_link_notify(&conn->link);
}

/* Gives up on a peer that wrote nonsense. Always returns -FI_EIO. */
int smr_conn_damage(struct smr_conn *conn, const char *what);

void smr_conn_set_rx_flags(struct smr_conn *conn, uint32_t set, uint32_t clear);

static inline void smr_conn_respond(struct smr_conn *conn, struct smr_resp resp)
{
	smr_response_put(conn->link.out.channel, &conn->resp_out, resp);
	smr_link_notify(&conn->link);
}

#endif
