/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Moves a long payload in pieces, straight between the two buffers. The side
 * that has the bytes pushes, and the side that wants them pulls.
 *
 *	push				pull
 *	a request marked LONG	--->	posts fi_trecv under a new tag
 *				<---	GET: offset, length, tag
 *	fi_tsend		--->
 *	...				...
 *				<---	DONE, unless a GET was marked LAST
 *
 * A piece lies within one buffer on each side. It is staged in a buffer of ours
 * if it is device memory, or a registered region, which may close at any time.
 * An empty piece means that its source could no longer be read.
 *
 * Invariant: a push or a pull ends only when the carrier has none of the
 * application's memory for it.
 */
#ifndef SMR_NET_PIECES_H
#define SMR_NET_PIECES_H

#include "net/conn.h"

struct smr_net_push {
	struct smr_buf source;
	unsigned pieces;
	bool is_over; /* the peer will ask for no more */
	int error;
	void (*done)(struct smr_net_push *push);
};

struct smr_net_pull {
	struct dlist entry;
	struct smr_net_conn *conn;
	struct smr_buf dest;
	uint64_t ends[SMR_IOV_LIMIT]; /* of the sender's buffers, or all 0 */
	uint32_t id;
	bool needs_ack;
	bool said_last;
	size_t asked;
	size_t received;
	unsigned pieces;
	int error;
	void (*done)(struct smr_net_pull *pull);
};

/* Prepares to pull the payload of a request. The caller sets dest and done. */
void smr_net_pull_init(struct smr_net_pull *pull, struct smr_net_conn *conn,
		       const struct smr_packet *packet);

/* May call done at once. */
void smr_net_pull_start(struct smr_net_pull *pull);

/* Serves a GET, which is known to lie within the source. Needs memory. */
int smr_net_push_piece(struct smr_net_conn *conn, struct smr_net_push *push,
		       const struct smr_packet_header *get);

/* Notes that the peer will ask for no more. May call done at once. */
void smr_net_push_end(struct smr_net_push *push, int err);

/* Handles all pieces that have completed. */
void smr_net_pieces_finish(struct smr_net *net);

/* Posts the pieces that had to wait. Returns whether any could go. */
bool smr_net_pieces_advance(struct smr_net_conn *conn);

/* Asks the carrier to give back the pieces of a connection that has ended. */
void smr_net_pieces_cancel(struct smr_net_conn *conn);

/* Fails what is left of the pulls, once the carrier has no piece. */
void smr_net_pieces_abort(struct smr_net_conn *conn);

#endif
