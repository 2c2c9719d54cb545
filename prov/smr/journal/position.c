/* SPDX-License-Identifier: BSD-2-Clause */
#include "journal/position.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "journal/runs.h"
#include "journal/session.h"

/* The value of sent_up_to once the whole position has been sent. */
#define ALL_SENT UINT64_MAX

/* One incarnation of an endpoint that records what it sends. */
struct smr_sender {
	struct dlist entry;
	struct smr_name name;
	uint64_t journal;
	struct smr_runs completed;
	uint64_t next; /* all below it have arrived, here or before a restart */
	uint64_t replay_end;
	uint64_t trim_below;
};

/* A message whose completion may still be in the queue. */
struct unread {
	struct dlist entry;
	struct smr_sender *sender;
	uint64_t sequence;
	uint32_t queued_at;
};

struct smr_position {
	struct dlist senders;
	struct dlist unread; /* oldest first */
	struct bufpool pool;
	bool lost; /* for want of memory */
};

static struct smr_sender *find(struct smr_position *position, uint64_t journal)
{
	dlist_foreach(&position->senders, struct smr_sender, sender, entry)
		if (sender->journal == journal)
			return sender;
	return NULL;
}

static struct smr_sender *find_or_add(struct smr_position *position,
				      const struct smr_name *name,
				      uint64_t journal)
{
	struct smr_sender *sender = find(position, journal);

	if (sender)
		return sender;
	sender = calloc(1, sizeof(*sender));
	if (!sender)
		return NULL;
	sender->name = *name;
	sender->journal = journal;
	dlist_append(&position->senders, &sender->entry);
	return sender;
}

static void destroy(struct smr_position *position)
{
	if (!position)
		return;
	dlist_foreach(&position->senders, struct smr_sender, sender, entry) {
		smr_runs_clear(&sender->completed);
		free(sender);
	}
	bufpool_destroy(&position->pool);
	free(position);
}

void smr_position_destroy(struct smr_ep_ctx *ctx)
{
	destroy(ctx->journal.position);
}

static int restore_run(struct smr_position *position,
		       const struct fi_smr_run *run)
{
	struct smr_sender *sender;
	struct smr_name name;

	memcpy(&name, run->sender, sizeof(name));
	if (!run->journal || run->first > run->end || run->end > INT64_MAX ||
	    !smr_name_is_valid(&name)) {
		SMR_WARN(EP_CTRL, "a run is malformed; restore a position as "
				  "it was read\n");
		return -FI_EINVAL;
	}
	sender = find_or_add(position, &name, run->journal);
	if (!sender || !smr_runs_add(&sender->completed, run->first, run->end))
		return smr_out_of_memory("a position");
	sender->next = smr_runs_skip(&sender->completed, 0);
	return 0;
}

int smr_position_restore(struct smr_ep_ctx *ctx, const struct fi_smr_run *runs,
			 size_t count)
{
	const struct bufpool_attr pool = {.size = sizeof(struct unread),
					  .chunk_count = 64};
	struct smr_position *position;
	int err = 0;

	if (ctx->state != SMR_EP_CTX_NEW) {
		SMR_WARN(EP_CTRL, "restore a position before fi_enable\n");
		return -FI_EOPBADSTATE;
	}
	position = calloc(1, sizeof(*position));
	if (!position)
		return smr_out_of_memory("a position");
	dlist_init(&position->senders);
	dlist_init(&position->unread);
	bufpool_init(&position->pool, &pool);
	for (size_t i = 0; i < count && !err; i++)
		err = restore_run(position, &runs[i]);
	if (err) {
		destroy(position);
		return err;
	}
	destroy(ctx->journal.position);
	ctx->journal.position = position;
	return 0;
}

/* Only saves time: a sender retries a lost recipient at every tick anyway. */
void smr_position_announce(struct smr_ep_ctx *ctx)
{
	if (!ctx->journal.position)
		return;
	dlist_foreach(&ctx->journal.position->senders, struct smr_sender,
		      sender, entry)
		smr_ep_ctx_contact(ctx, &sender->name, 0);
}

static void warn_of_restart(struct smr_position *position,
			    const struct smr_name *name)
{
	dlist_foreach(&position->senders, struct smr_sender, sender, entry) {
		if (!smr_name_equal(&sender->name, name))
			continue;
		SMR_WARN(EP_CTRL,
			 "%s has restarted, and cannot replay what it sent "
			 "before; take a new checkpoint\n",
			 name->text);
		return;
	}
}

bool smr_position_admit(struct smr_conn *conn, struct smr_sender **sender)
{
	struct smr_position *position = conn->ctx->journal.position;
	uint64_t journal = conn->info.journal;

	if (!position)
		return true;
	if (!find(position, journal))
		warn_of_restart(position, &conn->peer->name);
	if (journal)
		*sender = find_or_add(position, &conn->peer->name, journal);
	return *sender || !journal;
}

bool smr_position_is_unsent(const struct smr_conn *conn)
{
	return smr_recovery_of(conn)->sender &&
	       (smr_recovery_of(conn)->sent_up_to != ALL_SENT ||
		smr_recovery_of(conn)->sent_trim <
			smr_recovery_of(conn)->sender->trim_below);
}

/*
 * Messages that have arrived count too, in case this is a reconnection. No more
 * arrive meanwhile, unless the sender is not waiting for the position.
 */
static bool send_next(struct smr_conn *conn)
{
	const struct smr_sender *sender = smr_recovery_of(conn)->sender;
	const struct smr_run arrived = {0, sender->next}, *run = &arrived;

	if (smr_recovery_of(conn)->sent_up_to >= arrived.end)
		run = smr_runs_from(&sender->completed,
				    smr_recovery_of(conn)->sent_up_to);
	if (run ? !smr_recovery_post(conn, SMR_RECOVERY_HAVE, run->first,
				     run->end) :
		  !smr_recovery_post(conn, SMR_RECOVERY_READY, 0, 0))
		return false;
	smr_recovery_of(conn)->sent_up_to = run ? run->end : ALL_SENT;
	return true;
}

void smr_position_send(struct smr_conn *conn)
{
	const struct smr_sender *sender = smr_recovery_of(conn)->sender;

	if (!sender)
		return;
	while (smr_recovery_of(conn)->sent_up_to != ALL_SENT)
		if (!send_next(conn))
			return;
	if (smr_recovery_of(conn)->sent_trim < sender->trim_below &&
	    smr_recovery_post(conn, SMR_RECOVERY_TRIM, sender->trim_below, 0))
		smr_recovery_of(conn)->sent_trim = sender->trim_below;
}

void smr_position_receive(struct smr_conn *conn, uint64_t replay_end,
			  int refusal)
{
	struct smr_sender *sender = smr_recovery_of(conn)->sender;

	sender->replay_end = replay_end;
	if (!refusal)
		return;
	SMR_WARN(EP_DATA, "%s cannot replay from message %" PRIu64 ": %s\n",
		 sender->name.text, sender->next,
		 refusal == FI_ENODATA ?
			 "its journal is trimmed beyond that, or keeps headers "
			 "only; restore the latest checkpoint" :
			 "see that process's log");
	smr_recv_report_lost(conn->ctx, sender->journal, refusal);
}

void smr_position_number(struct smr_conn *conn, struct smr_envelope *envelope)
{
	struct smr_sender *sender = smr_recovery_of(conn)->sender;

	if (!sender)
		return;
	envelope->sender = sender;
	envelope->sequence = sender->next;
	sender->next = smr_runs_skip(&sender->completed, sender->next + 1);
	/* A replaying sender may be asleep, waiting for room in the queue. */
	conn->peer_awaits_room |= sender->next < sender->replay_end;
}

static void count_completed(struct smr_position *position,
			    struct smr_sender *sender, uint64_t sequence)
{
	position->lost |=
		!smr_runs_add(&sender->completed, sequence, sequence + 1);
}

static void catch_up(struct smr_position *position,
		     const struct smr_cqueue *queue)
{
	dlist_foreach(&position->unread, struct unread, unread, entry) {
		if (!queue ||
		    unread->queued_at - queue->head < queue->tail - queue->head)
			return;
		count_completed(position, unread->sender, unread->sequence);
		dlist_remove(&unread->entry);
		bufpool_free(&position->pool, unread);
	}
}

void smr_position_complete(const struct smr_envelope *envelope, bool queued)
{
	struct smr_position *position = envelope->ctx->journal.position;
	const struct smr_cqueue *queue = envelope->ctx->rx_cq;
	struct unread *unread;

	if (!queued) {
		count_completed(position, envelope->sender, envelope->sequence);
		return;
	}
	catch_up(position, queue);
	unread = bufpool_alloc(&position->pool);
	if (!unread) {
		position->lost = true;
		return;
	}
	unread->sender = envelope->sender;
	unread->sequence = envelope->sequence;
	unread->queued_at = queue->tail - 1;
	dlist_append(&position->unread, &unread->entry);
}

static int bring_up_to_date(struct smr_ep_ctx *ctx)
{
	int err = smr_ep_ctx_check(ctx);

	if (err)
		return err;
	if (!ctx->journal.position) {
		SMR_WARN(EP_CTRL, "the endpoint keeps no position; restore one "
				  "before fi_enable, an empty one at first\n");
		return -FI_EOPBADSTATE;
	}
	catch_up(ctx->journal.position, ctx->rx_cq);
	return ctx->journal.position->lost ? smr_out_of_memory("the position") :
					     0;
}

/* The caller's array, and how many runs it would take to say everything. */
struct listing {
	struct fi_smr_run *runs;
	size_t room;
	size_t count;
};

static void list_run(struct listing *listing, const struct smr_sender *sender,
		     struct smr_run run)
{
	struct fi_smr_run out = {
		.journal = sender->journal, .first = run.first, .end = run.end};

	static_assert(sizeof(out.sender) == sizeof(sender->name),
		      "one address");
	memcpy(out.sender, &sender->name, sizeof(out.sender));
	if (listing->count < listing->room)
		listing->runs[listing->count] = out;
	listing->count++;
}

int smr_position_read(struct smr_ep_ctx *ctx, struct fi_smr_run *runs,
		      size_t *count)
{
	struct listing listing = {runs, *count, 0};
	int err = bring_up_to_date(ctx);

	if (err)
		return err;
	dlist_foreach(&ctx->journal.position->senders, struct smr_sender,
		      sender, entry) {
		const struct smr_runs *completed = &sender->completed;

		if (!smr_runs_skip(completed, 0))
			list_run(&listing, sender, (struct smr_run){0, 0});
		for (size_t i = 0; i < completed->count; i++)
			list_run(&listing, sender, completed->run[i]);
	}
	*count = listing.count;
	return listing.count > listing.room ? -FI_ETOOSMALL : 0;
}

static bool has_been_at(struct smr_position *position,
			const struct fi_smr_run *run)
{
	const struct smr_sender *sender = find(position, run->journal);

	return sender && run->first <= run->end &&
	       smr_runs_skip(&sender->completed, run->first) >= run->end;
}

int smr_position_trim(struct smr_ep_ctx *ctx, const struct fi_smr_run *runs,
		      size_t count)
{
	int err = bring_up_to_date(ctx);

	if (err)
		return err;
	for (size_t i = 0; i < count; i++) {
		if (has_been_at(ctx->journal.position, &runs[i]))
			continue;
		SMR_WARN(EP_CTRL, "a run has messages that were not received "
				  "here; trim to a position as it was read\n");
		return -FI_EINVAL;
	}
	for (size_t i = 0; i < count; i++) {
		struct smr_sender *sender =
			find(ctx->journal.position, runs[i].journal);

		if (!runs[i].first)
			sender->trim_below =
				MAX(sender->trim_below, runs[i].end);
	}
	dlist_foreach(&ctx->conns, struct smr_conn, conn, entry) {
		if (!conn->session || !smr_position_is_unsent(conn))
			continue;
		smr_recovery_schedule(conn);
		conn->session->progress(conn);
	}
	return 0;
}
