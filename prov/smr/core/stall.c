/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/stall.h"

#include "base/log.h"

/* A number that grows whenever the refused kind of call makes progress. */
static uint64_t progress_count(const struct smr_ep_ctx *ctx)
{
	const struct smr_conn *conn = ctx->stall.conn;

	if (ctx->stall.cause == SMR_STALL_RX_SIZE)
		return smr_ep_ctx_traffic(ctx).received;
	return conn->traffic.sent + (ctx->stall.cause == SMR_STALL_TX_SIZE ?
					     ctx->usage.accesses :
					     0);
}

int smr_stall_refuse(struct smr_ep_ctx *ctx, enum smr_stall_cause cause,
		     struct smr_conn *conn)
{
	struct smr_stall *stall = &ctx->stall;

	if (!stall->cause) {
		stall->cause = cause;
		stall->conn = conn;
		stall->since = smr_now();
		stall->progress_count = progress_count(ctx);
	}
	stall->was_repeated = true;
	return -FI_EAGAIN;
}

bool smr_stall_has_lasted(const struct smr_ep_ctx *ctx)
{
	return ctx->stall.cause && smr_now() - ctx->stall.since >= SMR_TICK;
}

/* A program may fill its own queues on purpose, and then stop trying. */
static bool goes_on(const struct smr_ep_ctx *ctx)
{
	const struct smr_stall *stall = &ctx->stall;

	if (progress_count(ctx) != stall->progress_count)
		return false;
	if (stall->cause != SMR_STALL_THROTTLED)
		return stall->was_repeated;
	return stall->conn->ops->restraints(stall->conn) &
	       SMR_RESTRAIN_THROTTLED;
}

static bool is_first_report(struct smr_ep_ctx *ctx)
{
	bool is_first = !ctx->stall.has_warned;

	ctx->stall.has_warned = true;
	return is_first;
}

static struct smr_label own_label(const struct smr_ep_ctx *ctx)
{
	return smr_label_of(&ctx->listener.name, ctx->rank);
}

static void warn_of_refusals(const struct smr_ep_ctx *ctx)
{
	const struct smr_stall *stall = &ctx->stall;

	if (stall->cause == SMR_STALL_RX_SIZE)
		smr_tell_user("%s waits to post a receive, as all that it may "
			      "post are waiting for senders; raise "
			      "FI_SMR_RX_SIZE, or the size in its hints",
			      own_label(ctx).text);
	else if (stall->cause == SMR_STALL_TX_SIZE)
		smr_tell_user(
			"%s waits to send to %s, as it has %zu operations "
			"open; raise FI_SMR_TX_SIZE, or the size in its "
			"hints",
			own_label(ctx).text, smr_conn_label(stall->conn).text,
			ctx->ops_open);
	else
		smr_tell_user("%s waits to send to %s, which has no room for "
			      "more unexpected messages; post receives there, "
			      "or raise FI_SMR_UNEXPECTED_LIMIT",
			      own_label(ctx).text,
			      smr_conn_label(stall->conn).text);
}

void smr_stall_tick(struct smr_ep_ctx *ctx)
{
	struct smr_stall *stall = &ctx->stall;

	if (likely(!stall->cause))
		return;
	if (!goes_on(ctx))
		stall->cause = SMR_STALL_NONE;
	else if (smr_now() - stall->since >= SMR_STALL_WARN_AFTER &&
		 is_first_report(ctx))
		warn_of_refusals(ctx);
	stall->was_repeated = false;
}

void smr_stall_warn_of_payloads(struct smr_conn *conn)
{
	if (is_first_report(conn->ctx))
		smr_tell_user("sends of %s wait for %s, which has no room for "
			      "more unexpected messages; post receives there, "
			      "or raise FI_SMR_UNEXPECTED_LIMIT",
			      smr_conn_label(conn).text,
			      own_label(conn->ctx).text);
}
