/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A link is an ordered stream of packets to and from one remote endpoint. This
 * file knows nothing of the endpoint's context, so the service thread can keep
 * links alive while the application computes.
 *
 *	   A				   B
 *	HELLO, until answered	--->
 *				<---	HELLO
 *	requests...		--->	takes them in order of sequence
 *				<---	STATUS: more may be sent
 *	PING, after silence	--->
 *				<---	STATUS
 *	BYE			--->
 *				<---	BYE
 *
 * A link is OPEN from its first packet in either direction. It is CLOSED once
 * either side has said BYE. It is DEAD after an error of the carrier, or when
 * something has waited FI_SMR_NETWORK_TIMEOUT for a silent peer. It never opens
 * again, since no later endpoint has the same secret.
 *
 * Only HELLO is sent before the peer's HELLO has come, and only HELLO may be
 * lost or repeated. When two peers connect at once, libfabric's TCP provider
 * can replace a connection that one of them already uses, and lose what was
 * sent on it. A connection that has brought a packet is past that danger.
 * HELLOs are exchanged again when either side restarts: see restart.h.
 *
 * Invariant: packets are handed on exactly once and in the order of sending,
 * and the requests that a receiver has not yet taken fit in one window.
 */
#ifndef SMR_NET_LINK_H
#define SMR_NET_LINK_H

#include "net/carrier.h"
#include "net/packet.h"

/* A request costs its length and a little more, so short ones count too. */
#define SMR_NET_WINDOW ((uint32_t) 512 * 1024)
#define SMR_NET_PACKET_COST 192

struct smr_net_conn;

struct smr_net_link {
	struct hash_node node;
	struct dlist entry; /* in the open links, or else the ended ones */
	struct dlist busy;  /* in the links that have a queue */
	struct smr_net_conn *conn;
	enum smr_conn_state state;
	struct smr_route route; /* only the secret, until addr is known */
	fi_addr_t addr;
	int rank;

	struct dlist queue; /* packets that the carrier has not accepted yet */
	uint32_t next_out;
	uint32_t sent;	      /* the cost of our requests... */
	uint32_t acked;	      /* ...and of those that the peer has taken */
	uint32_t sends;	      /* posts that the carrier has... */
	uint32_t hello_sends; /* ...and how many of them are HELLOs */
	uint8_t restraints_out;
	bool said_hello; /* it is queued... */
	bool sent_hello; /* ...and the carrier has accepted it */

	struct dlist early; /* packets that overtook others, in order */
	uint32_t next_in;
	uint32_t consumed;
	uint32_t reported; /* the last value of consumed that was sent */
	uint8_t restraints_in;
	bool heard_hello;
	bool heard_bye;

	uint32_t peer_epoch;
	uint32_t confirmed_epoch; /* the last of ours that the peer has seen */
	uint32_t drained_epoch;	  /* the last in which the counts agreed */
	uint32_t peer_received;	  /* as its last HELLO said */
	uint32_t pieces_sent;
	uint32_t pieces_received;

	bool is_awaited; /* something of the context depends on the peer */
	uint32_t silent_ticks;
};

struct smr_net_links {
	struct smr_carrier carrier;
	struct smr_route route; /* our own */
	int rank;
	struct hash_table by_secret;
	struct dlist open;
	struct dlist busy;
	struct dlist forgotten; /* ended links that the context is done with */

	/* News for the context, which it must read in this order. */
	struct dlist inbox;
	struct dlist pieces; /* that have completed */
	struct dlist ended;

	/* Returns -FI_ENOMEM to be given the packet again later. */
	int (*deliver)(struct smr_net_links *links, struct smr_net_link *link,
		       const struct smr_packet *packet);
	uint32_t epoch;
	bool wants_restart;
	size_t pauses; /* HELLOs from draining peers, for which a close waits */
	uint64_t ticked_at;
	uint64_t ticks;
	size_t farewells; /* our BYEs that are not yet answered */
	bool is_polling;
	bool has_warned;
};

static inline uint32_t smr_net_cost_of(size_t payload_len)
{
	return SMR_NET_PACKET_COST + (uint32_t) payload_len;
}

static inline bool smr_epoch_is_draining(uint32_t epoch)
{
	return epoch & 1;
}

/* Whether the peer has answered a HELLO of our present epoch. */
static inline bool smr_net_link_is_confirmed(const struct smr_net_links *links,
					     const struct smr_net_link *link)
{
	return link->heard_hello && link->confirmed_epoch == links->epoch;
}

static inline bool smr_net_link_is_sending(const struct smr_net_link *link)
{
	return link->sends != link->hello_sends;
}

/* Whether anything but HELLO may be sent. */
static inline bool smr_net_link_is_ready(const struct smr_net_links *links,
					 const struct smr_net_link *link)
{
	return smr_net_link_is_confirmed(links, link) &&
	       !smr_epoch_is_draining(links->epoch) &&
	       !smr_epoch_is_draining(link->peer_epoch);
}

/* The next poll will flush the link's queue. */
static inline void smr_net_link_mark_busy(struct smr_net_links *links,
					  struct smr_net_link *link)
{
	if (dlist_empty(&link->busy))
		dlist_append(&links->busy, &link->busy);
}

bool smr_net_post_is_hello(struct smr_post *post);

/* Puts a HELLO at the head of the queue, unless one is there. */
void smr_net_link_say_hello(struct smr_net_links *links,
			    struct smr_net_link *link);

/* The same, and the peer will answer it. */
void smr_net_link_ask_for_hello(struct smr_net_links *links,
				struct smr_net_link *link);

/* Takes in the peer's HELLO, and answers it if it asks for that. */
void smr_net_link_hear_hello(struct smr_net_links *links,
			     struct smr_net_link *link,
			     const struct smr_packet *packet);

/* Finds a link, or adds one that has no route yet. NULL without memory. */
struct smr_net_link *smr_net_link_find(struct smr_net_links *links,
				       uint64_t secret);

/* Does nothing if it has one. A route that the carrier refuses ends the link.
 */
void smr_net_link_learn_route(struct smr_net_links *links,
			      struct smr_net_link *link,
			      const struct smr_route *route);

/* Does both of those. */
struct smr_net_link *smr_net_link_get(struct smr_net_links *links,
				      const struct smr_route *route);

/* Starts a packet in a new buffer, which has room for a body. NULL if none. */
struct smr_post *smr_net_link_compose(struct smr_net_links *links,
				      const struct smr_packet_header *header,
				      size_t body_len);

/*
 * Whether the window and the queue allow a request now. The header of a long
 * request may wait for the next poll, to share a message with others.
 */
bool smr_net_link_has_room(struct smr_net_links *links,
			   struct smr_net_link *link, bool may_wait);

/* Takes a request, or gives -FI_EAGAIN. Either way the buffer is used up.
 */
int smr_net_link_request(struct smr_net_links *links, struct smr_net_link *link,
			 struct smr_post *post, bool may_wait);

/* Sends any other packet, now or later. A NULL buffer ends the link. */
void smr_net_link_queue(struct smr_net_links *links, struct smr_net_link *link,
			struct smr_post *post);

/* The same, for a packet that is only a header. */
void smr_net_link_tell(struct smr_net_links *links, struct smr_net_link *link,
		       const struct smr_packet_header *header);

void smr_net_link_signal(struct smr_net_links *links, struct smr_net_link *link,
			 enum smr_packet_kind kind);

/* Sends as much of the queue as the carrier accepts, or drops all of it. */
void smr_net_link_flush(struct smr_net_links *links, struct smr_net_link *link);
void smr_net_link_drop_queue(struct smr_net_links *links,
			     struct smr_net_link *link);

/* Stops waiting for the peer's BYE. */
void smr_net_link_end_farewell(struct smr_net_links *links,
			       struct smr_net_link *link);

/* Posts a piece. Any error but -FI_EAGAIN ends the link. */
int smr_net_link_post_piece(struct smr_net_links *links,
			    struct smr_net_link *link, struct smr_post *post);

void smr_net_link_close(struct smr_net_links *links, struct smr_net_link *link);

/* Removes the peer of an ended link from the carrier's address vector. */
void smr_net_link_forget_address(struct smr_net_links *links,
				 struct smr_net_link *link);

/* Declares the peer dead, and tells the user why. */
void smr_net_link_fail(struct smr_net_links *links, struct smr_net_link *link,
		       const char *reason);

#endif
