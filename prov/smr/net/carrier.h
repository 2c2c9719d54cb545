/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * One endpoint of the carrier, used through libfabric's public calls and within
 * the modes and sizes of its fi_info. Packets are untagged messages into
 * buffers that stay posted. Pieces of long payloads are tagged messages.
 */
#ifndef SMR_NET_CARRIER_H
#define SMR_NET_CARRIER_H

#include <rdma/fabric.h>

#include "base/name.h"
#include "util/list.h"

#define SMR_PACKET_SIZES 3

enum smr_post_kind {
	SMR_POST_PACKET_IN,
	SMR_POST_PACKET_OUT,
	SMR_POST_PIECE_IN,
	SMR_POST_PIECE_OUT,
};

/* A buffer that is handed to the carrier. */
struct smr_post {
	struct fi_context2 context; /* the carrier's to write */
	struct dlist entry; /* in the carrier's list while it is there */
	uint8_t *buf;
	size_t len;
	size_t capacity; /* of a packet's buffer */
	size_t received;
	uint64_t tag; /* of a piece */
	struct fid_mr *mr;
	unsigned mr_generation;
	void *owner;
	int error; /* positive */
	uint8_t kind;
};

struct smr_carrier {
	const struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_ep *ep;     /* NULL once it is shut */
	unsigned generation;   /* of ep, to which registrations are bound */
	int wait_fd;	       /* -1 if the carrier has none */
	unsigned false_alarms; /* of wait_fd, in a row */
	size_t packet_max;
	uint64_t tag_mask;
	uint64_t next_key;

	/* How many more of each the carrier's queues hold. */
	size_t send_room;
	size_t piece_room;

	struct dlist posted;
	struct dlist unposted;	/* receives that the next poll posts */
	struct dlist cancelled; /* by closing ep; the next polls return them */
	struct dlist spares[SMR_PACKET_SIZES];
	unsigned spare_counts[SMR_PACKET_SIZES];
};

/* Adds the carrier's address to the route. Tells the user why it fails. */
int smr_carrier_open(struct smr_carrier *carrier, struct fi_info *info,
		     struct smr_route *route);

/* Closes the endpoint. What was posted then completes with FI_ECANCELED. */
void smr_carrier_shut(struct smr_carrier *carrier);

/* Does that, and opens another endpoint at the address in the route. */
int smr_carrier_reopen(struct smr_carrier *carrier,
		       const struct smr_route *route);

/* Moves a cancelled receive to the new endpoint, instead of reporting it. */
void smr_carrier_repost(struct smr_carrier *carrier, struct smr_post *post);

/* All pieces must have been taken back. */
void smr_carrier_close(struct smr_carrier *carrier);

int smr_carrier_insert(struct smr_carrier *carrier,
		       const struct smr_route *route, fi_addr_t *addr);
void smr_carrier_remove(struct smr_carrier *carrier, fi_addr_t addr);

/* A buffer for an outgoing packet of this length, or NULL. */
struct smr_post *smr_carrier_get_packet(struct smr_carrier *carrier,
					size_t len);

/* Takes back a packet's buffer, of either direction. */
void smr_carrier_put_packet(struct smr_carrier *carrier, struct smr_post *post);

/* After success the buffer is the carrier's. Returns 1 if nothing completes. */
int smr_carrier_send_packet(struct smr_carrier *carrier, struct smr_post *post,
			    fi_addr_t addr);

/* The address is ignored for an incoming piece. */
int smr_carrier_post_piece(struct smr_carrier *carrier, struct smr_post *post,
			   fi_addr_t addr);

/* Asks for a post back. It completes either way, unless the carrier is stuck.
 */
void smr_carrier_cancel(struct smr_carrier *carrier, struct smr_post *post);

/* Cancels every piece that is to be received, and returns how many. */
size_t smr_carrier_cancel_incoming_pieces(struct smr_carrier *carrier);

/* Ends the registration, if any, of a piece that the carrier does not have. */
void smr_post_deregister(struct smr_post *post);

#define SMR_CARRIER_BATCH 16

/* Returns the number of posts that have completed. */
size_t smr_carrier_poll(struct smr_carrier *carrier,
			struct smr_post *done[SMR_CARRIER_BATCH]);

/* After true, anything new makes wait_fd readable, if there is one. */
bool smr_carrier_trywait(struct smr_carrier *carrier);

#endif
