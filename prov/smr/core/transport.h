/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The seam between an endpoint and the ways to its peers.
 *
 * The core owns matching, completions, counters and waiting. A transport moves
 * bytes, and the core reaches it only through the two tables below. In the
 * other direction, a transport calls:
 *
 *	smr_conn_open(), smr_conn_close()	as a peer comes and goes
 *	smr_conn_progress()			for a connection that has work
 *	smr_message_arrive(), smr_rndv_done()	for an incoming message
 *	smr_rma_open() and its kin		for incoming RMA and atomics
 *	smr_tx_comp_write()			as an operation of ours ends
 *
 * Every call is made under the context's lock, unless it says otherwise.
 */
#ifndef SMR_CORE_TRANSPORT_H
#define SMR_CORE_TRANSPORT_H

#include "base/name.h"
#include "core/request.h"
#include "util/list.h"

struct smr_conn;
struct smr_ep_ctx;
struct smr_message;
struct smr_peer;

/* One context's instance of a transport, which embeds this. */
struct smr_transport {
	const struct smr_transport_ops *ops;
	struct smr_ep_ctx *ctx;
	struct dlist work; /* see smr_conn_schedule() */
	int wait_fd;	   /* readable when a sleep should end, or -1 */
};

struct smr_transport_ops {
	/* Starts to accept peers. */
	int (*open)(struct smr_transport *transport);

	/* Called after the context's counters change. */
	void (*rebind)(struct smr_transport *transport);

	/* Starts to contact a name, and waits for that until the deadline. */
	int (*contact)(struct smr_transport *transport,
		       const struct smr_name *name, uint64_t deadline);

	/*
	 * Makes peer->conn fit to send on; -FI_EAGAIN while that is under way.
	 */
	int (*connect)(struct smr_transport *transport, struct smr_peer *peer);

	/* Does a bounded amount of work. */
	void (*progress)(struct smr_transport *transport);

	/*
	 * Only in the second transport, which is too slow to poll every time.
	 * Makes progress if that is due, and returns after how many polls to
	 * call again.
	 */
	unsigned (*poll_at_times)(struct smr_transport *transport);

	/* After true, anything new makes wait_fd readable. */
	bool (*trywait)(struct smr_transport *transport);

	/*
	 * Only in the first transport. From any thread: has the next progress
	 * fire the triggers, and makes wait_fd readable if a thread sleeps, or
	 * if always is set.
	 */
	void (*wake)(struct smr_transport *transport, bool always);

	/* Ends every connection, and fails or drops their operations. */
	void (*disconnect)(struct smr_transport *transport);

	/* Without the lock: waits until no former peer can write to us. */
	void (*await_writers)(struct smr_transport *transport);

	/* Without the lock: does both of those, and accepts no more peers. */
	void (*close)(struct smr_transport *transport);

	/* Frees the transport, which is closed or was never opened. */
	void (*destroy)(struct smr_transport *transport);
};

enum smr_conn_state {
	SMR_CONN_PENDING, /* the peer has not finished its half */
	SMR_CONN_OPEN,
	SMR_CONN_CLOSED, /* by the peer, which will touch nothing of ours */
	SMR_CONN_DEAD,
};

/*
 * A rendezvous: a message whose sender waits for the receiver, to take its
 * payload or only to match it. The transport embeds this, and frees it after
 * smr_rndv_done().
 */
struct smr_rndv {
	struct smr_conn *conn;
	struct smr_message *message;
	struct dlist deferred; /* until it is fetched as unexpected... */
	uint64_t due;	       /* ...which is not before this time */
};

struct smr_conn_ops {
	enum smr_conn_state (*state)(const struct smr_conn *conn);

	/* After an error nothing has been sent, and no completion follows. */
	int (*send)(struct smr_conn *conn, const struct smr_request *request);

	/*
	 * Moves dest->len bytes of the payload to dest, then calls
	 * smr_rndv_done(). Prompt: the message is arriving just now.
	 */
	void (*start_recv)(struct smr_rndv *rndv, const struct iov_list *dest,
			   bool prompt);

	/* Ends a rendezvous as a success, without moving anything. */
	void (*discard)(struct smr_rndv *rndv);

	/* Tells the peer of a change in the restraints that we put on it. */
	void (*restrain)(struct smr_conn *conn, unsigned restraints);

	/* The restraints that the peer puts on us. */
	unsigned (*restraints)(const struct smr_conn *conn);
};

#endif
