/* SPDX-License-Identifier: BSD-2-Clause */
/* The state of the network transport, and of its connections. */
#ifndef SMR_NET_CONN_H
#define SMR_NET_CONN_H

#include "net/links.h"

struct smr_net {
	struct smr_transport base;

	/*
	 * Guards the links against the service thread. The context's side takes
	 * it with smr_net_lock(), and always holds the context's lock first.
	 */
	pthread_mutex_t lock;
	unsigned lock_depth;
	int cancel_state;
	struct smr_net_links links;
	uint64_t polled_at; /* by the context */

	struct smr_service_client client;
	struct bufpool ops;
	struct dlist conns;
	struct dlist ending; /* connections whose links have ended */
	uint64_t next_tag;
	size_t pieces; /* that the carrier has */
	uint64_t seen_ticks;
	uint64_t active_at;
	uint64_t looked_at;
	unsigned poll_interval;
	int timer_fd;
	uint64_t timer_period;
	bool has_sent; /* since the last poll */
	bool has_joined;
};

struct smr_net_conn {
	struct smr_conn base;
	struct smr_net *net;
	struct smr_net_link *link;
	struct dlist entry;

	struct dlist ops;
	struct dlist rndvs;  /* messages whose senders wait for us */
	struct dlist pulls;  /* that have pieces left to ask for */
	struct dlist unsent; /* pieces that the carrier has no room for */
	struct dlist pieces; /* that the carrier has */
	unsigned pieces_in;
	struct smr_net_rndv *fence; /* matched, but behind unmatched messages */
	uint64_t ended_at;	    /* in ticks */
	bool was_cancelled;
};

static inline struct smr_net *smr_net_of(struct smr_transport *transport)
{
	return owner_of(transport, struct smr_net, base);
}

static inline struct smr_net_conn *smr_net_conn_of(const struct smr_conn *conn)
{
	return owner_of(conn, struct smr_net_conn, base);
}

/* Nests, since the core calls back. The carrier's calls can be cancelled. */
static inline void smr_net_lock(struct smr_net *net)
{
	if (net->lock_depth++)
		return;
	net->cancel_state = cancel_disable();
	pthread_mutex_lock(&net->lock);
}

static inline void smr_net_unlock(struct smr_net *net)
{
	if (--net->lock_depth)
		return;
	pthread_mutex_unlock(&net->lock);
	cancel_restore(&net->cancel_state);
}

static inline void smr_net_tell(struct smr_net_conn *conn,
				struct smr_packet_header header)
{
	smr_net_link_tell(&conn->net->links, conn->link, &header);
}

/* Ends the peer's operation. The error is 0 or positive. */
static inline void smr_net_respond(struct smr_net_conn *conn, uint32_t id,
				   int err)
{
	smr_net_tell(conn, (struct smr_packet_header){.kind = SMR_PACKET_DONE,
						      .id = id,
						      .error = err});
}

/* The longest payload that this side puts in one packet. */
static inline size_t smr_net_payload_max(const struct smr_net *net)
{
	return net->links.carrier.packet_max - SMR_PACKET_OVERHEAD;
}

#endif
