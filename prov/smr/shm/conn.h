/* SPDX-License-Identifier: BSD-2-Clause */
/* The state of the shared-memory transport, and of each of its connections. */
#ifndef SMR_SHM_CONN_H
#define SMR_SHM_CONN_H

#include "core/conn.h"
#include "shm/setup/link.h"
#include "shm/wire/distance.h"
#include "shm/wire/pool.h"
#include "shm/wire/response.h"
#include "shm/wire/ring.h"

/* CMA copies up to this long are batched, as the system call costs the most. */
#define SMR_CMA_BATCHED ((size_t) 128 * 1024)

/* Connections that a poll looks at: any, and those that send in bursts. */
#define SMR_HOT_USUAL 16
#define SMR_HOT_MAX 128

struct smr_rndv_rx;
struct smr_tuner;

/* Our own record of a chunk, since the peer can write the shared one. */
struct smr_chunk_record {
	struct smr_rndv_rx *rndv; /* NULL while the chunk is free */
	size_t offset;
	size_t len;
};

/* The registration in the peer's heap that was used last; see mr_cache.h. */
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
	uint64_t messages; /* count, to the last that needs a response */
	struct smr_match_fence fence;
	bool lost_failure; /* so nothing more is acknowledged cumulatively */
	bool is_closing;
};

/* Payloads that were sent other than inline, by how they went. */
struct smr_shm_usage {
	uint64_t pooled;
	uint64_t by_method[SMR_METHOD_COUNT];
	uint64_t fallbacks; /* transfers that began again by SAR */
	uint64_t direct;    /* RMA without the target's help */
	struct smr_volume {
		uint64_t messages;
		uint64_t bytes;
	} long_messages[SMR_METHOD_COUNT], pooled_messages;
};

static inline void smr_volume_add(struct smr_volume *volume, size_t len)
{
	volume->messages++;
	volume->bytes += len;
}

/* One context's shared-memory transport. */
struct smr_shm {
	struct smr_transport base;

	/* Every poll checks the hot connections. Others ring the doorbell. */
	uint32_t hot_count;
	uint32_t polls_to_review;
	struct smr_header *header;
	struct smr_shm_conn *hot[SMR_HOT_MAX + 1]; /* one more, for self */
	struct smr_shm_conn *self; /* once the endpoint has sent to itself */
	bool unfenced;		   /* a sender may still believe it is polled */

	struct smr_shm_conn **by_channel;
	size_t channel_count;
	size_t next_inspected;
	struct bufpool ops;
	struct bufpool rndv_pool;
	struct hash_table rndvs;
	void *spare_reply;
	struct smr_shm_usage usage;

	/* Peers on compact channels share a tuner, by distance and by CMA. */
	struct smr_tuner *shared_tuners[2][2];
	struct smr_shm_ep ep;
};

/* What we send: the peer's region has the ring and the pool. */
struct smr_shm_tx {
	struct smr_producer ring;
	struct smr_response_cursor resp;
	struct smr_pool pool;
	struct dlist ops;
	struct dlist sar_txs;
	uint32_t long_ops;
	uint32_t split_ops;
	uint32_t pool_mark;  /* after our last command with a pool buffer */
	uint32_t drained_at; /* the position at which the ring was last empty */
	uint32_t notify_from; /* commands from here to notify_to... */
	uint32_t notify_to;   /* ...are RMA notifications */
	uint64_t notify_sent; /* traffic.sent as of notify_to */
	uint16_t next_chunk;
	uint16_t bulk_turn;
	bool may_be_acked; /* by a cumulative acknowledgement */
	bool has_guessed_distance;
	size_t bulk_due; /* bytes to send before we ask for the bulk pool */
	uint64_t
		no_buffer_since; /* when we first found no inject buffer free */
	struct smr_tuner *tuner; /* NULL on a compact channel */
};

/* What we receive. */
struct smr_shm_rx {
	struct smr_consumer ring;
	struct smr_response_cursor resp;
	struct smr_acks acks;
	struct smr_pool pool;
	struct dlist rndvs;			/* active, oldest first */
	struct dlist parked;			/* without a destination yet */
	struct smr_chunk_record *chunk_records; /* NULL until a copy is split */
	uint32_t next_record;
	uint32_t flags;	      /* our copy of the channel's rx flags */
	uint32_t reviewed;    /* activity, as of the last review */
	uint32_t seen;	      /* the ring's position when SAR last looked */
	uint64_t seen_at;     /* since when it has stood there */
	uint64_t ipc_process; /* the peer, while we may have its handles open */
	uint64_t finished_at; /* of the last transfer */
	uint8_t unshared_left;	/* transfers before we offer chunks again */
	bool sender_is_copying; /* has taken or just done a chunk */
	bool read_failed;	/* our last read of the peer's memory */
	bool short_of_memory;	/* its next command waits for some */
};

/* The swap buffers that this end holds: see swap.h. */
struct smr_swap {
	uint8_t held;	   /* a bit for each */
	uint8_t last;	   /* the one that was drained last */
	uint8_t exchanges; /* long payloads for which we expect one in return */
	bool peer_swaps;   /* its last segment came in one */
	bool has_ended;	   /* as the endpoint has too many peers */
	bool has_own;	   /* it has been given those that it starts with */
};

struct smr_shm_conn {
	struct smr_link link; /* first: the service thread allocates us */
	struct smr_conn base;
	struct smr_shm *shm;
	struct smr_shm_tx tx;
	struct smr_shm_rx rx;
	struct smr_distance distance;
	struct smr_mr_cache mr_cache;
	struct smr_swap swap;
	bool hot;
	bool damaged;
};

static inline struct smr_shm *smr_shm_of(struct smr_transport *transport)
{
	return owner_of(transport, struct smr_shm, base);
}

static inline struct smr_shm_conn *smr_shm_conn_of(const struct smr_conn *conn)
{
	return owner_of(conn, struct smr_shm_conn, base);
}

/* Iterates over the connections, any of which the body may release. */
#define smr_shm_foreach_conn(shm, conn)                                        \
	for (size_t at_ = 0; at_ < (shm)->channel_count; at_++)                \
		for (struct smr_shm_conn *conn = (shm)->by_channel[at_]; conn; \
		     conn = NULL)

/* The connection to an address, if the inline paths may use it. */
static ALWAYS_INLINE struct smr_conn *
smr_fast_conn(const struct smr_ep_ctx *ctx, fi_addr_t addr)
{
	struct smr_peer *peer = smr_map_cached(&ctx->map, addr);

	return likely(peer) ? peer->fast_conn : NULL;
}

/* The restraints that the peer puts on us. */
static inline unsigned smr_shm_restraints(const struct smr_shm_conn *conn)
{
	return smr_rx_flags_load(conn->link.out.channel) >>
	       SMR_RX_RESTRAINTS_SHIFT;
}

/* Takes a connection off the list of those that every poll looks at. */
void smr_shm_stop_polling(struct smr_shm_conn *conn);

/*
 * Puts the endpoint's connection to itself, if any, at the head of that list.
 * MPI programs count on an update of their own window landing before a later
 * one from another rank, and Intel MPI sends both as messages.
 */
void smr_shm_poll_self_first(struct smr_shm *shm);

/* After a command found no room: has the peer wake us when it reads on. */
void smr_shm_ask_room(struct smr_shm_conn *conn);

/* The peer's half of that, called after it has served the doorbell. */
static inline void smr_shm_notify_room(struct smr_shm_conn *conn)
{
	_Atomic uint32_t *asked = &conn->link.in->wants_room;

	/* Acquire, from smr_shm_ask_room(): its sleep has begun. */
	if (unlikely(atomic_load_explicit(asked, memory_order_relaxed)) &&
	    atomic_exchange_explicit(asked, 0, memory_order_acquire))
		smr_link_notify(&conn->link);
}

/* Drops a peer that wrote invalid data. Always returns -FI_EIO. */
int smr_shm_damage(struct smr_shm_conn *conn, const char *what);

void smr_shm_set_rx_flags(struct smr_shm_conn *conn, uint32_t set,
			  uint32_t clear);

static inline void smr_shm_respond(struct smr_shm_conn *conn,
				   struct smr_resp resp)
{
	smr_response_put(conn->link.out.channel, &conn->rx.resp, resp);
	smr_link_notify(&conn->link);
}

/* Whether CMA can read the sender, who is told if not. */
bool smr_shm_can_read(struct smr_shm_conn *conn);

#endif
