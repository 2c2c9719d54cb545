/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/backpressure.h"

#include "base/log.h"
#include "base/settings.h"
#include "core/recv.h"
#include "core/stall.h"
#include "mem/heap/headroom.h"

/* Every sender may hold this much, however small the limit. */
#define LEAST_SHARE ((size_t) 16 * 1024)

/* Up to here, nobody reads /proc to see how much memory is free. */
#define UNCHECKED ((size_t) 16 << 20)

/* The first growth of the room for headers, and the smallest of any kind. */
#define FIRST_FREE_HEADERS ((size_t) 32 << 20)
#define LEAST_GROWTH ((size_t) 1 << 20)

/*
 * Ticks in a row that must see a stall before the allowance grows. A sender
 * whose payloads merely stay with it is seldom what the receiver waits for. And
 * a receiver that drains another sender's flood is making room already.
 */
#define TIMEOUT_WITH_REFUSALS 2
#define TIMEOUT_WITH_PAYLOADS 8
#define TIMEOUT_WHILE_DRAINING 50

static void reset(struct smr_allowance *allowance)
{
	allowance->limit = smr_settings.unexpected_limit;
	allowance->free_headers = 0;
	allowance->is_checked = allowance->is_fixed;
}

void smr_allowance_init(struct smr_allowance *allowance)
{
	*allowance =
		(struct smr_allowance){.is_fixed = smr_setting_is_given(
					       &smr_settings.unexpected_limit)};
	dlist_init(&allowance->restrained);
	reset(allowance);
}

/* The default may be more than a small container can bear. */
static void check_limit(struct smr_allowance *allowance, size_t more)
{
	size_t ceiling;

	if (likely(allowance->is_checked || allowance->held + more < UNCHECKED))
		return;
	allowance->is_checked = true;
	ceiling = smr_headroom("") / 2 + allowance->held / 2;
	allowance->limit = MIN(allowance->limit, MAX(ceiling, UNCHECKED));
}

static size_t counted(const struct smr_allowance *allowance)
{
	return allowance->held - allowance->excused -
	       MIN(allowance->headers, allowance->free_headers);
}

static size_t eighths(const struct smr_allowance *allowance, unsigned count)
{
	return allowance->limit / 8 * count;
}

/* Shares shrink as senders come, so earlier ones may have filled the limit. */
static bool is_within_share(const struct smr_allowance *allowance, size_t bytes)
{
	return bytes <= LEAST_SHARE ||
	       (counted(allowance) < allowance->limit &&
		bytes <= eighths(allowance, 1) / MAX(allowance->senders, 1));
}

static uint32_t restraints_on_floods(const struct smr_allowance *allowance)
{
	if (likely(counted(allowance) <= eighths(allowance, 6)))
		return 0;
	if (counted(allowance) <= eighths(allowance, 7))
		return SMR_RESTRAIN_RENDEZVOUS;
	return allowance->headers < allowance->free_headers ?
		       SMR_RESTRAIN_ALL :
		       SMR_RESTRAIN_RENDEZVOUS | SMR_RESTRAIN_THROTTLED;
}

static void enlist(struct smr_allowance *allowance, struct smr_conn *conn)
{
	if (!allowance->has_warned)
		smr_log_fallback(
			"unexpected messages have reached their limit of %zu "
			"bytes, so senders wait; post receives sooner, or "
			"raise FI_SMR_UNEXPECTED_LIMIT",
			allowance->limit);
	allowance->has_warned = true;
	if (!dlist_empty(&conn->restrained))
		return;
	conn->stalled_ticks = 0;
	dlist_append(&allowance->restrained, &conn->restrained);
}

static void set_restraints(struct smr_allowance *allowance,
			   struct smr_conn *conn)
{
	uint32_t wanted = restraints_on_floods(allowance);

	if (wanted && is_within_share(allowance, conn->source->held))
		wanted = 0;
	if (likely(wanted == conn->restraints))
		return;
	if (wanted)
		enlist(allowance, conn);
	conn->restraints = (uint8_t) wanted;
	conn->ops->restrain(conn, wanted);
}

static void review_restrained(struct smr_allowance *allowance)
{
	dlist_foreach(&allowance->restrained, struct smr_conn, conn, restrained)
		set_restraints(allowance, conn);
}

/* Growing the default to fetch a huge payload would double its memory. */
bool smr_backpressure_could_fit(const struct smr_allowance *allowance,
				size_t len)
{
	return allowance->is_fixed ||
	       len <= smr_settings.unexpected_limit / 8 * 6;
}

bool smr_backpressure_fits(struct smr_conn *conn, size_t len)
{
	struct smr_allowance *allowance = &conn->ctx->srx->allowance;

	check_limit(allowance, len);
	if (len <= allowance->limit &&
	    (counted(allowance) + len <= eighths(allowance, 6) ||
	     is_within_share(allowance, conn->source->held + len)))
		return true;
	enlist(allowance, conn);
	return false;
}

void smr_backpressure_charge(struct smr_conn *conn, struct smr_charge *charge,
			     struct smr_charge to)
{
	struct smr_allowance *allowance = &conn->ctx->srx->allowance;

	allowance->held += to.bytes - charge->bytes;
	allowance->headers += (size_t) to.header - charge->header;
	conn->source->held += to.bytes - charge->bytes;
	*charge = to;
	conn->was_admitted = true;
	check_limit(allowance, 0);
	set_restraints(allowance, conn);
}

void smr_backpressure_refund(struct smr_allowance *allowance,
			     struct smr_peer *source,
			     const struct smr_charge *charge)
{
	bool is_pressed = unlikely(!dlist_empty(&allowance->restrained));
	uint32_t before = is_pressed ? restraints_on_floods(allowance) : 0;

	allowance->held -= charge->bytes;
	allowance->headers -= charge->header;
	allowance->excused -=
		MIN(allowance->excused, charge->bytes - charge->header);
	source->held -= charge->bytes;
	if (!is_pressed || !charge->bytes)
		return;
	allowance->took_message = source->was_received = true;
	if (restraints_on_floods(allowance) != before ||
	    is_within_share(allowance, source->held))
		review_restrained(allowance);
}

/*
 * Whether the oldest receive is the one that the last tick saw. A buffer for
 * many messages stays posted in any case, so it is no sign of waiting.
 */
static bool has_old_receive(struct smr_recv_queue *queue)
{
	dlist_foreach(&queue->order, struct smr_recv, recv, match.order) {
		bool is_old = recv->flags & SMR_RECV_SEEN;

		if (recv->flags & FI_MULTI_RECV)
			continue;
		recv->flags |= SMR_RECV_SEEN;
		return is_old;
	}
	return false;
}

static bool receiver_waits(struct smr_srx *srx)
{
	bool waits = srx->allowance.call_failed;
	bool has_open_operation = srx->allowance.had_open_send;

	for (int op = 0; op < SMR_MESSAGE_OPS; op++) {
		waits |= has_old_receive(&srx->posted[op]);
		has_open_operation |= !smr_recv_queue_empty(&srx->posted[op]);
	}
	return waits || (has_open_operation && !srx->allowance.took_message);
}

/*
 * The ceiling is reached when messages hold as much memory as is still free.
 * Every process of the job may be growing now, so each takes only a part.
 */
static size_t room_to_grow(const struct smr_ep_ctx *ctx, size_t wanted)
{
	size_t unused = smr_headroom(""), held = ctx->srx->allowance.held;
	size_t room = (unused - MIN(held, unused)) / 2 / (ctx->local_peers + 1);

	return room < LEAST_GROWTH ? 0 : MIN(room, wanted);
}

static bool payloads_overflow(const struct smr_allowance *allowance)
{
	return allowance->held - allowance->headers >
	       eighths(allowance, 7) + LEAST_SHARE * allowance->senders;
}

/*
 * A burst may carry payloads past the limit before its sender sees a restraint.
 * If that sender has since kept its payloads, those do not count against it.
 */
static size_t excuse_overshoot(struct smr_allowance *allowance)
{
	size_t payloads = allowance->held - allowance->headers;

	if (allowance->excused || !allowance->headers ||
	    payloads <= eighths(allowance, 7))
		return 0;
	allowance->excused = payloads - eighths(allowance, 6) - 1;
	return allowance->excused;
}

/* Gives headers more room if that may be enough, and else everything. */
static bool grow(struct smr_ep_ctx *ctx, bool refused)
{
	struct smr_allowance *allowance = &ctx->srx->allowance;
	size_t more = 0;

	if (refused &&
	    (allowance->is_fixed ||
	     (allowance->headers && !payloads_overflow(allowance)))) {
		more = room_to_grow(
			ctx, MAX(allowance->headers, FIRST_FREE_HEADERS));
		allowance->free_headers += more;
	} else if (!allowance->is_fixed) {
		more = room_to_grow(ctx, allowance->limit);
		allowance->limit += more;
	} else {
		more = excuse_overshoot(allowance);
	}
	return more;
}

/* Counts how long a sender has been held up, with nothing let in or taken. */
static void watch_sender(struct smr_conn *conn)
{
	bool is_held_up = conn->restraints & SMR_RESTRAIN_THROTTLED ||
			  !dlist_empty(&conn->deferred);
	bool has_moved = conn->was_admitted || conn->source->was_received;

	conn->stalled_ticks =
		is_held_up && !has_moved ? conn->stalled_ticks + 1 : 0;
	conn->was_admitted = false;
	if (!is_held_up && !conn->restraints)
		dlist_detach(&conn->restrained);
}

static bool timeout_is_over(const struct smr_conn *conn, bool is_draining)
{
	if (is_draining)
		return conn->stalled_ticks >= TIMEOUT_WHILE_DRAINING;
	return conn->stalled_ticks >=
	       (conn->restraints & SMR_RESTRAIN_THROTTLED ?
			TIMEOUT_WITH_REFUSALS :
			TIMEOUT_WITH_PAYLOADS);
}

/* The sender that most needs room, if any has waited long enough. */
static struct smr_conn *find_stalled(struct smr_allowance *allowance)
{
	struct smr_conn *stalled = NULL;
	bool is_draining = false;

	dlist_foreach(&allowance->restrained, struct smr_conn, conn, restrained)
		is_draining |= conn->restraints && conn->source->was_received;
	dlist_foreach(&allowance->restrained, struct smr_conn, conn,
		      restrained) {
		watch_sender(conn);
		if (timeout_is_over(conn, is_draining) &&
		    !(stalled && stalled->restraints & SMR_RESTRAIN_THROTTLED))
			stalled = conn;
	}
	/* The contexts of a scalable endpoint are one source. */
	dlist_foreach(&allowance->restrained, struct smr_conn, conn, restrained)
		conn->source->was_received = false;
	return stalled;
}

static void relieve_stall(struct smr_ep_ctx *ctx)
{
	struct smr_allowance *allowance = &ctx->srx->allowance;
	struct smr_conn *stalled = find_stalled(allowance);
	bool refused =
		stalled && smr_restraints_refuse(stalled->restraints, true);

	if (!receiver_waits(ctx->srx) || !stalled)
		return;
	if (grow(ctx, refused)) {
		dlist_foreach(&allowance->restrained, struct smr_conn, conn,
			      restrained)
			conn->stalled_ticks = 0;
	} else if (!refused && !dlist_empty(&stalled->deferred) &&
		   stalled->stalled_ticks * SMR_TICK >= SMR_STALL_WARN_AFTER) {
		/* A throttled sender prints its own warning. */
		smr_stall_warn_of_payloads(stalled);
	}
}

/* Every context of a shared receive context ticks; the first one decides. */
void smr_backpressure_tick(struct smr_ep_ctx *ctx)
{
	struct smr_allowance *allowance = &ctx->srx->allowance;

	if (likely(dlist_empty(&allowance->restrained))) {
		if (allowance->held <=
		    MIN(smr_settings.unexpected_limit, UNCHECKED) / 2)
			reset(allowance);
		allowance->call_failed = allowance->had_open_send = false;
		return;
	}
	allowance->call_failed |= smr_stall_has_lasted(ctx);
	allowance->had_open_send |= ctx->ops_open > 0;
	if (smr_now() - allowance->ticked_at < SMR_TICK / 2)
		return;
	allowance->ticked_at = smr_now();
	relieve_stall(ctx);
	review_restrained(allowance);
	allowance->took_message = false;
	allowance->call_failed = allowance->had_open_send = false;
}
