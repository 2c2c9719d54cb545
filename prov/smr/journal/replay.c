/* SPDX-License-Identifier: BSD-2-Clause */
#include "journal/replay.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/fault.h"
#include "base/fd.h"
#include "base/log.h"
#include "journal/recorder.h"
#include "journal/trim.h"

/* Records that one step may look at. */
#define REPLAY_BATCH 256

/* How long we try to reconnect to a dead peer with a generated name. */
#define GENERATED_NAME_GRACE (5 * SMR_SEC)

/* A long payload, mapped from the journal until the receiver has it. */
struct smr_mapped_payload {
	void *mapping;
	size_t size;
};

static void unmap_payload(void *context)
{
	struct smr_mapped_payload *mapped = context;

	if (mapped)
		munmap(mapped->mapping, mapped->size);
	free(mapped);
}

/* NULL also for a connection that is not the peer's current one. */
static struct smr_recipient *recipient_of(const struct smr_conn *conn)
{
	return conn->peer->conn == conn ? conn->peer->recipient : NULL;
}

static void enter(struct smr_recipient *recipient,
		  enum smr_recipient_phase phase)
{
	smr_runs_clear(&recipient->has);
	unmap_payload(recipient->mapped);
	recipient->mapped = NULL;
	recipient->phase = phase;
}

/* A peer that was never sent a message needs no replay, so nothing waits. */
void smr_replay_begin(struct smr_conn *conn)
{
	struct smr_recipient *recipient = recipient_of(conn);

	if (!recipient)
		return;
	conn->peer->owed = 0;
	recipient->refusal = 0;
	recipient->phase = conn->info.is_restored ? SMR_RECIPIENT_LISTENING :
						    SMR_RECIPIENT_LIVE;
}

static void trim(struct smr_conn *conn, struct smr_recipient *recipient)
{
	struct smr_recorder *recorder = conn->ctx->journal.recorder;
	int err = smr_writer_trim(&recorder->writer, &recipient->destination);

	recipient->trim_due = err == -EAGAIN;
	if (err && err != -EAGAIN)
		SMR_WARN(EP_DATA,
			 "cannot trim the journal %s: %s; it needs a file "
			 "system that can punch holes\n",
			 smr_quote(recorder->path, PATH_MAX).text,
			 smr_explain(err));
}

/* How long to try to reconnect. Generated names seldom return, and pile up. */
static uint32_t ticks_to_expect(const struct smr_conn *conn)
{
	if (!smr_name_is_generated(&conn->peer->name))
		return UINT32_MAX;
	return conn->ops->state(conn) == SMR_CONN_DEAD ?
		       GENERATED_NAME_GRACE / SMR_TICK :
		       0;
}

void smr_replay_end(struct smr_conn *conn)
{
	struct smr_recipient *recipient = recipient_of(conn);

	if (!recipient)
		return;
	enter(recipient, SMR_RECIPIENT_LIVE);
	while (recipient->trim_due)
		trim(conn, recipient);
	if (!conn->ctx->config.connected &&
	    recipient->destination.kept < recipient->destination.next)
		conn->peer->owed = ticks_to_expect(conn);
}

static void refuse(struct smr_conn *conn, struct smr_recipient *recipient,
		   int err, const char *why)
{
	SMR_WARN(EP_DATA,
		 "cannot replay message %" PRIu64 " to %s from %s: %s\n",
		 recipient->wanted, conn->peer->name.text,
		 smr_quote(conn->ctx->journal.recorder->path, PATH_MAX).text,
		 why);
	recipient->refusal = err;
	enter(recipient, SMR_RECIPIENT_ANSWERING);
}

static void refuse_as_never_sent(struct smr_conn *conn,
				 struct smr_recipient *recipient)
{
	recipient->wanted = recipient->destination.next;
	refuse(conn, recipient, FI_EINVAL,
	       "its position has messages that were never sent; restore an "
	       "unaltered one, under the name that it was read with");
}

static void check_position(struct smr_conn *conn,
			   struct smr_recipient *recipient)
{
	struct smr_destination *destination = &recipient->destination;

	recipient->phase = SMR_RECIPIENT_ANSWERING;
	recipient->wanted = smr_runs_skip(&recipient->has, 0);
	destination->reading_at = destination->kept_at;
	if (smr_runs_from(&recipient->has, destination->next))
		refuse_as_never_sent(conn, recipient);
	else if (recipient->wanted < destination->kept)
		refuse(conn, recipient, FI_ENODATA,
		       "it has been trimmed; restore the latest checkpoint");
	else if (recipient->wanted < destination->next &&
		 conn->ctx->journal.recorder->writer.scan.headers_only)
		refuse(conn, recipient, FI_ENODATA,
		       "the journal has no payloads; unset "
		       "FI_SMR_JOURNAL_HEADERS_ONLY");
}

/*
 * Checks a position that we did not wait for. It can hold only what this
 * connection carried: any more came under another name, and breaks the count.
 */
static int check_unawaited(struct smr_conn *conn, uint64_t end)
{
	struct smr_peer *peer = conn->peer;
	int err = 0;

	if (peer->conn != conn)
		return 0;
	if (!peer->recipient)
		err = smr_recorder_add(conn->ctx->journal.recorder, peer);
	if (err)
		return err == -FI_ENOMEM ? err : 0;
	if (end > peer->recipient->destination.next) {
		refuse_as_never_sent(conn, peer->recipient);
		smr_recovery_schedule(conn);
	}
	return 0;
}

int smr_replay_receive(struct smr_conn *conn, enum smr_recovery_msg msg,
		       uint64_t first, uint64_t second)
{
	struct smr_recipient *recipient = recipient_of(conn);

	if (msg == SMR_RECOVERY_HAVE &&
	    (!recipient || recipient->phase == SMR_RECIPIENT_LIVE))
		return check_unawaited(conn, second);
	if (!recipient)
		return 0;
	if (msg == SMR_RECOVERY_TRIM) {
		struct smr_destination *destination = &recipient->destination;

		first = MIN(first, destination->next);
		destination->kept = MAX(destination->kept, first);
		recipient->trim_due = true;
	} else if (recipient->phase != SMR_RECIPIENT_LISTENING) {
		return 0;
	} else if (msg == SMR_RECOVERY_READY) {
		check_position(conn, recipient);
	} else if (!smr_runs_add(&recipient->has, first, second)) {
		return -FI_ENOMEM;
	}
	smr_recovery_schedule(conn);
	return 0;
}

/* Maps a long payload. The mapping outlives -FI_EAGAIN, to be checked once. */
static void *map_payload(struct smr_writer *writer,
			 struct smr_recipient *recipient,
			 const struct smr_record *record)
{
	uint64_t payload = smr_record_payload(record);
	size_t skew = payload % writer->page_size, size = skew + record->stored;
	struct smr_mapped_payload *mapped = recipient->mapped;

	if (!mapped) {
		mapped = malloc(sizeof(*mapped));
		if (!mapped)
			return NULL;
		mapped->size = size;
		mapped->mapping = mmap(NULL, size, PROT_READ, MAP_SHARED,
				       smr_fd_own(writer->scan.fd),
				       (off_t) (payload - skew));
		if (mapped->mapping == MAP_FAILED) {
			free(mapped);
			return NULL;
		}
		recipient->mapped = mapped;
	}
	return (uint8_t *) mapped->mapping + skew;
}

static int find_payload(struct smr_conn *conn, struct smr_recipient *recipient,
			const struct smr_record *record,
			const uint8_t **payload)
{
	struct smr_writer *writer = &conn->ctx->journal.recorder->writer;
	struct smr_scan *scan = smr_writer_scan(writer);

	if (!recipient->mapped && smr_scan_payload(scan, record))
		return -FI_EIO;
	if (record->stored <= conn->ctx->config.inject_size)
		return smr_scan_bytes(scan, smr_record_payload(record),
				      record->stored, payload) ?
			       -FI_EIO :
			       0;
	*payload = map_payload(writer, recipient, record);
	return *payload ? 0 : -FI_ENOMEM;
}

static int resend(struct smr_conn *conn, struct smr_recipient *recipient,
		  const struct smr_record *record)
{
	const struct smr_journal_message *message = &record->message;
	struct smr_request request;
	const uint8_t *payload;
	int err;

	if (message->sequence != recipient->wanted)
		return -FI_EIO;
	if (conn->ctx->ops_open >= conn->ctx->config.tx_size)
		return -FI_EAGAIN;
	err = find_payload(conn, recipient, record, &payload);
	if (err)
		return err;
	smr_request_init(
		&request,
		message->kind == SMR_JOURNAL_TAGGED ? SMR_OP_TAGGED :
						      SMR_OP_MSG,
		FI_SEND,
		message->flags & SMR_JOURNAL_CQ_DATA ? FI_REMOTE_CQ_DATA : 0);
	request.context = recipient->mapped;
	request.done = unmap_payload;
	request.tag = message->tag;
	request.data = message->data;
	request.len = message->len;
	iov_list_single(&request.payload, (void *) payload, request.len);
	err = conn->ops->send(conn, &request);
	if (err)
		return err;
	SMR_FAULT("message-replayed");
	recipient->mapped = NULL;
	recipient->wanted =
		smr_runs_skip(&recipient->has, recipient->wanted + 1);
	return 0;
}

static int replay_record(struct smr_conn *conn, struct smr_recipient *recipient)
{
	struct smr_destination *destination = &recipient->destination;
	struct smr_record record;
	int err = 0;

	if (smr_scan_head(smr_writer_scan(&conn->ctx->journal.recorder->writer),
			  destination->reading_at, &record))
		return -FI_EIO;
	if (smr_journal_is_message(record.kind) &&
	    record.message.destination == destination->number &&
	    record.message.sequence >= recipient->wanted)
		err = resend(conn, recipient, &record);
	if (!err)
		destination->reading_at = record.end;
	return err;
}

static bool replay(struct smr_conn *conn, struct smr_recipient *recipient)
{
	const struct smr_destination *destination = &recipient->destination;
	uint64_t before = destination->reading_at;
	int err = 0;

	for (unsigned left = REPLAY_BATCH;
	     left && !err && recipient->wanted < destination->next; left--)
		err = replay_record(conn, recipient);
	if (err == -FI_ENOMEM && !recipient->short_of_memory)
		smr_out_of_memory("a replayed message, which waits");
	recipient->short_of_memory = err == -FI_ENOMEM;
	if (err == -FI_EIO)
		refuse(conn, recipient, FI_EIO,
		       "the file is damaged; run smr journal verify");
	else if (recipient->wanted >= destination->next)
		enter(recipient, SMR_RECIPIENT_LIVE);
	return !err || err == -FI_EIO || destination->reading_at != before;
}

bool smr_replay_is_due(const struct smr_conn *conn)
{
	const struct smr_recipient *recipient = recipient_of(conn);

	return recipient && (recipient->trim_due ||
			     recipient->phase == SMR_RECIPIENT_ANSWERING ||
			     recipient->phase == SMR_RECIPIENT_REPLAYING);
}

bool smr_replay_advance(struct smr_conn *conn)
{
	struct smr_recipient *recipient = recipient_of(conn);
	bool moved = false;

	if (!recipient)
		return false;
	if (recipient->phase == SMR_RECIPIENT_ANSWERING &&
	    smr_recovery_post(conn, SMR_RECOVERY_REPLY,
			      recipient->destination.next, recipient->refusal))
		recipient->phase = recipient->refusal ? SMR_RECIPIENT_REFUSED :
							SMR_RECIPIENT_REPLAYING;
	if (recipient->phase == SMR_RECIPIENT_REPLAYING)
		moved = replay(conn, recipient);
	if (!recipient->trim_due)
		return moved;
	trim(conn, recipient);
	return true;
}
