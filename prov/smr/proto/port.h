/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_PROTO_PORT_H
#define SMR_PROTO_PORT_H

/*
 * A port is the data path of one endpoint, or of one of its contexts: all that
 * libfabric's objects are a front for. Calls on it need its guard.
 */

#include "peer/map.h"
#include "peer/station.h"
#include "proto/completion.h"
#include "proto/guard.h"
#include "proto/inbox.h"
#include "proto/tuner.h"

#define SMR_HOT_MAX 16

struct smr_conn;
struct smr_position;
struct smr_recorder;

enum smr_port_state {
	SMR_PORT_NEW,
	SMR_PORT_OPEN,
	SMR_PORT_INHERITED, /* from the parent of this process */
};

/* What a counter may be bound to. */
enum smr_tally {
	SMR_TALLY_SEND,
	SMR_TALLY_RECV,
	SMR_TALLY_READ,
	SMR_TALLY_WRITE,
	SMR_TALLY_REMOTE_READ,
	SMR_TALLY_REMOTE_WRITE,
	SMR_TALLY_COUNT,
};

static inline uint64_t smr_tally_direction(enum smr_tally tally)
{
	return tally == SMR_TALLY_RECV || tally >= SMR_TALLY_REMOTE_READ ?
		       FI_RECV :
		       FI_TRANSMIT;
}

struct smr_traffic {
	uint64_t sent;
	uint64_t sent_bytes;
	uint64_t received;
	uint64_t received_bytes;
};

/* Payloads that this port has sent, other than inline, by how they went. */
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
	bool was_told;
	struct smr_conn *conn;
	uint64_t since;
	uint64_t headway;
};

/* Fixed by the time the port opens. */
struct smr_port_config {
	size_t tx_size;
	bool caps_sends; /* messages that await a response count towards it */
	size_t inject_size;
	uint64_t order;		/* FI_ORDER_* as negotiated */
	uint64_t patience;	/* added to a first send's wait for contact */
	bool connected;		/* to one peer, once */
	bool datagrams;		/* FI_EP_DGRAM */
	bool directed;		/* FI_DIRECTED_RECV */
	bool reports_source;	/* FI_SOURCE */
	bool serves_mpich;	/* see mpich.h */
	bool refuses_strangers; /* FI_SOURCE_ERR */
};

struct smr_port {
	/* The connections that every poll looks at. The rest ring. */
	uint32_t hot_count;
	uint32_t polls_to_review;
	struct smr_header *header;
	struct dlist work; /* connections with something to do */
	struct smr_conn *hot[SMR_HOT_MAX];

	struct smr_guard *guard;
	struct smr_inbox *inbox;
	struct smr_cqueue *tx_cq;
	struct smr_cqueue *rx_cq;
	bool plain_recvs; /* a receive ends in one queue entry, no more */
	_Atomic bool has_windows; /* onto a peer's heap, now or earlier */
	struct smr_map map;

	struct smr_port_config config;
	struct smr_counter *counters[SMR_TALLY_COUNT];
	enum smr_port_state state;
	bool unfenced; /* a sender may think that we still poll it */
	bool drowsy; /* about to sleep: wait for nothing that can be done now */
	_Atomic bool has_parted; /* from the peer that it was connected to */

	struct dlist conns;
	size_t neighbours; /* connections to other processes */
	struct smr_conn **by_channel;
	size_t channel_count;
	size_t next_inspected;

	struct bufpool ops;
	size_t ops_open;
	size_t sends_open; /* those of them that are messages, and have gone */
	struct smr_stall stall;
	struct hash_table transfers;
	void *spare_reply;
	struct dlist triggers;
	struct dlist due_triggers; /* under a lock of trigger.c */

	struct smr_recorder *recorder; /* NULL unless it keeps a journal */
	struct smr_position *position; /* NULL unless it was restored */

	struct smr_traffic past; /* of connections that have ended */
	struct smr_usage usage;
	/* Peers on thrifty channels share a tuner, by distance and by CMA. */
	struct smr_tuner *crowd_tuners[2][2];
	struct smr_inbox own_inbox;
	struct smr_station station;
};

/* The caller then sets the config, queues, counters, table and keys. */
int smr_port_init(struct smr_port *port, const struct smr_name *name,
		  size_t rx_size, bool locking);
int smr_port_open(struct smr_port *port);

/* Follows a change to the queues or counters of an open port. */
void smr_port_review_reporters(struct smr_port *port);

/*
 * Takes away the queue and counters of FI_TRANSMIT or FI_RECV, and drops the
 * operations of that direction. If a peer is working on one of those, the
 * other direction's transfers fail too. smr_roster_await_writers() must follow.
 */
void smr_port_close_direction(struct smr_port *port, uint64_t direction);

/*
 * Drops all operations silently, but fails a shared inbox's receives that it
 * was filling. No peer touches their buffers afterwards.
 */
void smr_port_destroy(struct smr_port *port);

/* Keeps a connected port from calling its peer again. Needs no guard. */
static inline void smr_port_part(struct smr_port *port)
{
	/* Relaxed: the guard, or the event that follows, orders it. */
	atomic_store_explicit(&port->has_parted, true, memory_order_relaxed);
}

static inline bool smr_port_tx_is_full(const struct smr_port *port)
{
	return port->ops_open >= port->config.tx_size &&
	       (port->config.caps_sends ||
		port->ops_open - port->sends_open >= port->config.tx_size);
}

/* Gives back the memory that a flood of sends took, once they have ended. */
void smr_port_trim(struct smr_port *port);

/* 0 for an open port; otherwise logs why it cannot be used. */
int smr_port_check(const struct smr_port *port);

void smr_log_out_of_memory(const char *what);

/* Logs what could not be allocated. Inline, so that checkers see the error. */
static inline int smr_out_of_memory(const char *what)
{
	smr_log_out_of_memory(what);
	return -FI_ENOMEM;
}

struct smr_traffic smr_port_traffic(const struct smr_port *port);

#endif
