/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/stall.h"

#include "base/log.h"

/* A number that grows whenever the refused kind of call makes way. */
static uint64_t headway(const struct smr_port *port)
{
	const struct smr_conn *conn = port->stall.conn;

	if (port->stall.cause == SMR_STALL_RX_SIZE)
		return smr_port_traffic(port).received;
	return conn->traffic.sent + (port->stall.cause == SMR_STALL_TX_SIZE ?
					     port->usage.accesses :
					     0);
}

int smr_stall_refuse(struct smr_port *port, enum smr_stall_cause cause,
		     struct smr_conn *conn)
{
	struct smr_stall *stall = &port->stall;

	if (!stall->cause) {
		stall->cause = cause;
		stall->conn = conn;
		stall->since = smr_now();
		stall->headway = headway(port);
	}
	stall->was_repeated = true;
	return -FI_EAGAIN;
}

bool smr_stall_has_lasted(const struct smr_port *port)
{
	return port->stall.cause && smr_now() - port->stall.since >= SMR_TICK;
}

/* A program may fill its own queues on purpose, and then stop trying. */
static bool goes_on(const struct smr_port *port)
{
	const struct smr_stall *stall = &port->stall;

	if (headway(port) != stall->headway)
		return false;
	if (stall->cause != SMR_STALL_THROTTLED)
		return stall->was_repeated;
	return smr_gate_load(stall->conn->link.out.channel) &
	       SMR_GATE_THROTTLED;
}

static bool is_first_report(struct smr_port *port)
{
	bool is_first = !port->stall.was_told;

	port->stall.was_told = true;
	return is_first;
}

static struct smr_label own_label(const struct smr_port *port)
{
	return smr_label_of(&port->station.name, port->station.rank);
}

static void tell_of_refusals(const struct smr_port *port)
{
	const struct smr_stall *stall = &port->stall;

	if (stall->cause == SMR_STALL_RX_SIZE)
		smr_tell_user("%s waits to post a receive, as all that it may "
			      "post are waiting for senders; raise "
			      "FI_SMR_RX_SIZE, or the size in its hints",
			      own_label(port).text);
	else if (stall->cause == SMR_STALL_TX_SIZE)
		smr_tell_user(
			"%s waits to send to %s, as it has %zu operations "
			"open; raise FI_SMR_TX_SIZE, or the size in its "
			"hints",
			own_label(port).text,
			smr_link_label(&stall->conn->link).text,
			port->ops_open);
	else
		smr_tell_user("%s waits to send to %s, which has no room for "
			      "more unexpected messages; post receives there, "
			      "or raise FI_SMR_UNEXPECTED_LIMIT",
			      own_label(port).text,
			      smr_link_label(&stall->conn->link).text);
}

void smr_stall_tick(struct smr_port *port)
{
	struct smr_stall *stall = &port->stall;

	if (likely(!stall->cause))
		return;
	if (!goes_on(port))
		stall->cause = SMR_STALL_NONE;
	else if (smr_now() - stall->since >= SMR_STALL_TOLD_AFTER &&
		 is_first_report(port))
		tell_of_refusals(port);
	stall->was_repeated = false;
}

void smr_stall_tell_of_payloads(struct smr_conn *conn)
{
	if (is_first_report(conn->port))
		smr_tell_user("sends of %s wait for %s, which has no room for "
			      "more unexpected messages; post receives there, "
			      "or raise FI_SMR_UNEXPECTED_LIMIT",
			      smr_link_label(&conn->link).text,
			      own_label(conn->port).text);
}
