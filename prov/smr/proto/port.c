/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/port.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/fd.h"
#include "base/launcher.h"
#include "base/log.h"
#include "proto/conn.h"
#include "proto/idle.h"
#include "proto/message.h"
#include "proto/op.h"
#include "proto/position.h"
#include "proto/recorder.h"
#include "proto/roster.h"
#include "proto/trigger.h"

/* Operations that stay allocated after they have ended. */
#define OPS_KEPT 4096

static const struct bufpool_attr op_pool = {
	.size = sizeof(struct smr_op),
	.chunk_count = 16,
	.max_count = (size_t) 1 << SMR_ID_BITS,
};

/* Sends every call down a slow path, where smr_port_check() refuses it. */
static void disown(struct smr_station *station)
{
	static struct smr_header silent;
	struct smr_port *port = owner_of(station, struct smr_port, station);

	port->state = SMR_PORT_INHERITED;
	port->hot_count = 0;
	port->header = &silent;
	port->map.addr_count = 0;
	port->plain_recvs = false;
	dlist_init(&port->work);
}

int smr_port_init(struct smr_port *port, const struct smr_name *name,
		  size_t rx_size, bool locking)
{
	*port = (struct smr_port){.inbox = &port->own_inbox,
				  .polls_to_review = 1};
	if (locking && !(port->guard = smr_guard_create()))
		return -FI_ENOMEM;
	dlist_init(&port->work);
	dlist_init(&port->conns);
	dlist_init(&port->triggers);
	dlist_init(&port->due_triggers);
	smr_map_init(&port->map);
	bufpool_init(&port->ops, &op_pool);
	smr_inbox_init(&port->own_inbox, rx_size);
	smr_station_init(&port->station, name);
	port->station.link_size = sizeof(struct smr_conn);
	port->station.forked = disown;
	return 0;
}

static bool counts_accesses(const struct smr_port *port)
{
	return port->counters[SMR_TALLY_REMOTE_READ] ||
	       port->counters[SMR_TALLY_REMOTE_WRITE];
}

void smr_port_review_reporters(struct smr_port *port)
{
	port->plain_recvs = port->rx_cq && !port->counters[SMR_TALLY_RECV] &&
			    !port->config.reports_source && !port->position;
	if (!port->plain_recvs)
		smr_recv_forgo_quick_path(port);
	smr_station_count_accesses(&port->station, counts_accesses(port));
}

int smr_port_open(struct smr_port *port)
{
	int err;

	port->station.counts_accesses = counts_accesses(port);
	err = smr_recorder_open(port);
	if (!err)
		err = smr_station_open(&port->station);
	if (err) {
		smr_recorder_close(port);
		return err;
	}
	port->header = port->station.region.header;
	smr_port_review_reporters(port);
	port->state = SMR_PORT_OPEN;
	smr_position_announce(port);
	smr_idle_note_processes(smr_launcher_local_size());
	smr_log_report("opened %d", port->station.rank);
	return 0;
}

void smr_port_trim(struct smr_port *port)
{
	if (likely(port->ops.count <= OPS_KEPT) || port->ops_open)
		return;
	bufpool_destroy(&port->ops);
	bufpool_init(&port->ops, &op_pool);
}

int smr_port_check(const struct smr_port *port)
{
	if (likely(port->state == SMR_PORT_OPEN))
		return 0;
	SMR_WARN(EP_DATA, "%s\n",
		 port->state == SMR_PORT_NEW ?
			 "the endpoint is not enabled; call fi_enable first" :
			 "the endpoint belongs to the parent process; open a "
			 "new one after fork");
	return -FI_EOPBADSTATE;
}

void smr_log_out_of_memory(const char *what)
{
	SMR_WARN(EP_DATA, "no room for %s: %s\n", what, smr_explain(FI_ENOMEM));
}

struct smr_traffic smr_port_traffic(const struct smr_port *port)
{
	struct smr_traffic total = port->past;

	dlist_foreach(&port->conns, struct smr_conn, conn, entry)
		smr_traffic_add(&total, &conn->traffic);
	return total;
}

static void log_summary(const struct smr_port *port)
{
	struct smr_traffic total = smr_port_traffic(port);

	SMR_INFO(EP_CTRL,
		 "endpoint %s closed: sent %" PRIu64 " messages (%" PRIu64
		 " bytes), received %" PRIu64 " messages (%" PRIu64
		 " bytes), %" PRIu64 " remote accesses\n",
		 port->station.name.text, total.sent, total.sent_bytes,
		 total.received, total.received_bytes,
		 port->usage.accesses + port->usage.served);
}

static void report_volume(const char *method, struct smr_volume volume)
{
	if (volume.messages)
		smr_log_report("sent %s %" PRIu64 " %" PRIu64, method,
			       volume.messages, volume.bytes);
}

/* The quick path counts no method, so inline is what remains. */
static void report_summary(const struct smr_port *port)
{
	static const char *const methods[SMR_METHOD_COUNT] = {
		"sar", "sar-nt", "cma", "cma-split", "heap"};
	struct smr_traffic total = smr_port_traffic(port);
	const struct smr_usage *usage = &port->usage;
	struct smr_volume rest = {total.sent - usage->pooled_messages.messages,
				  total.sent_bytes -
					  usage->pooled_messages.bytes};

	for (int method = 0; method < SMR_METHOD_COUNT; method++) {
		report_volume(methods[method], usage->long_messages[method]);
		rest.messages -= usage->long_messages[method].messages;
		rest.bytes -= usage->long_messages[method].bytes;
	}
	report_volume("inject", usage->pooled_messages);
	report_volume("inline", rest);
	smr_log_report("closed %" PRIu64 " %" PRIu64, usage->accesses,
		       usage->fallbacks);
}

static bool is_moving_data(const struct smr_port *port, uint64_t direction)
{
	if (direction == FI_TRANSMIT)
		return port->ops_open;
	dlist_foreach(&port->conns, struct smr_conn, conn, entry)
		if (!dlist_empty(&conn->transfers))
			return true;
	return false;
}

/* With nowhere to report to, operations end in silence. */
static void stop_reporting(struct smr_port *port, uint64_t direction)
{
	*(direction == FI_RECV ? &port->rx_cq : &port->tx_cq) = NULL;
	for (int tally = 0; tally < SMR_TALLY_COUNT; tally++)
		if (smr_tally_direction(tally) == direction)
			port->counters[tally] = NULL;
}

void smr_port_close_direction(struct smr_port *port, uint64_t direction)
{
	stop_reporting(port, direction);
	if (port->state != SMR_PORT_OPEN)
		return;
	smr_port_review_reporters(port);
	smr_triggers_cancel_all(port, direction);
	if (direction == FI_RECV)
		smr_recv_fail_all(port, FI_ECANCELED);
	/* Only the end of its link keeps a peer from touching a buffer. */
	if (is_moving_data(port, direction))
		smr_roster_hang_up(port);
}

void smr_port_destroy(struct smr_port *port)
{
	if (port->state == SMR_PORT_OPEN) {
		struct smr_guard *held = smr_lock(port->guard);

		log_summary(port);
		report_summary(port);
		stop_reporting(port, FI_TRANSMIT);
		/* A receive that is not ours must be given back. */
		if (port->inbox == &port->own_inbox)
			stop_reporting(port, FI_RECV);
		smr_triggers_cancel_all(port, FI_TRANSMIT | FI_RECV);
		smr_roster_dismiss(port);
		smr_unlock(held);
		smr_station_shut(&port->station);
		smr_roster_await_writers(port);
		held = smr_lock(port->guard);
		smr_messages_drop(port);
		dlist_foreach(&port->conns, struct smr_conn, conn, entry)
			port->inbox->allowance.senders--;
		smr_unlock(held);
	}
	smr_recorder_close(port);
	smr_position_destroy(port);
	smr_inbox_destroy(&port->own_inbox);
	smr_station_destroy(&port->station);
	smr_map_destroy(&port->map);
	bufpool_destroy(&port->ops);
	hash_destroy(&port->transfers);
	for (int far = 0; far < 2; far++)
		for (int may_cma = 0; may_cma < 2; may_cma++)
			free(port->crowd_tuners[far][may_cma]);
	free(port->by_channel);
	free(port->spare_reply);
	smr_guard_destroy(port->guard);
}
