/* SPDX-License-Identifier: BSD-2-Clause */
#include "journal/recorder.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/fault.h"
#include "base/fd.h"
#include "base/log.h"
#include "base/settings.h"

static_assert(SMR_NAME_SIZE == SMR_JOURNAL_NAME_SIZE, "names are stored whole");

static const char *remedy(int err)
{
	switch (-err) {
	case EOVERFLOW:
		return "it has reached FI_SMR_JOURNAL_LIMIT; raise that, or "
		       "trim the journal";
	case EFBIG:
		return "the file cannot be longer; raise RLIMIT_FSIZE "
		       "(ulimit -f)";
	case ENOSPC:
	case EDQUOT:
		return "the disk or quota is full; free some space, or trim "
		       "the journal";
	case ENOENT:
	case ENOTDIR:
		return "there is no such directory; create it, or change "
		       "FI_SMR_JOURNAL_DIR";
	case EACCES:
	case EPERM:
	case EROFS:
		return "the directory is not writable; make it so, or change "
		       "FI_SMR_JOURNAL_DIR";
	default:
		return smr_explain(err);
	}
}

/* Tells the user the cause, as most programs print only the error number. */
static int report_error(struct smr_recorder *recorder, int err)
{
	if (recorder->complained != err) {
		recorder->complained = err;
		smr_tell_user("cannot write the journal %s: %s",
			      smr_quote(recorder->path, PATH_MAX).text,
			      remedy(err));
	}
	if (err == -EOVERFLOW || err == -EFBIG || err == -EDQUOT)
		return -FI_ENOSPC;
	return err == -EAGAIN ? -FI_ENOMEM : err;
}

int smr_recorder_open(struct smr_ep_ctx *ctx)
{
	struct smr_writer_attr attr = {
		.name = ctx->listener.name.text,
		.limit = smr_settings.journal_limit,
		.headers_only = smr_settings.journal_headers_only,
	};
	struct smr_recorder *recorder;
	int err;

	if (!smr_settings.journal_dir)
		return 0;
	attr.incarnation = smr_unique_id();
	recorder = malloc(sizeof(*recorder));
	if (!recorder ||
	    asprintf(&recorder->path, "%s/%s.%016" PRIx64 SMR_JOURNAL_SUFFIX,
		     smr_settings.journal_dir, attr.name + SMR_NAME_PREFIX_LEN,
		     attr.incarnation) < 0) {
		free(recorder);
		return smr_out_of_memory("a journal");
	}
	attr.path = recorder->path;
	recorder->complained = 0;
	err = smr_writer_open(&recorder->writer, &attr);
	if (err) {
		err = report_error(recorder, err);
		free(recorder->path);
		free(recorder);
		return err;
	}
	ctx->journal.recorder = recorder;
	ctx->journal.id = attr.incarnation;
	return 0;
}

void smr_recorder_close(struct smr_ep_ctx *ctx)
{
	struct smr_recorder *recorder = ctx->journal.recorder;

	if (!recorder)
		return;
	for (uint32_t i = 0; i < recorder->writer.destination_count; i++)
		free(owner_of(recorder->writer.destinations[i],
			      struct smr_recipient, destination));
	smr_writer_close(&recorder->writer);
	if (ctx->state == SMR_EP_CTX_NEW)
		unlink(recorder->path);
	free(recorder->path);
	free(recorder);
	ctx->journal.recorder = NULL;
}

NOINLINE int smr_recorder_add(struct smr_recorder *recorder,
			      struct smr_peer *peer)
{
	struct smr_recipient *recipient = calloc(1, sizeof(*recipient));
	int err;

	if (!recipient)
		return -FI_ENOMEM;
	err = smr_writer_declare(&recorder->writer, &recipient->destination,
				 peer->name.text);
	if (err) {
		free(recipient);
		return err;
	}
	peer->recipient = recipient;
	peer->refs++;
	return 0;
}

/* 0 if the peer takes new messages now; otherwise the error for the send. */
static int check(const struct smr_peer *peer)
{
	const struct smr_recipient *recipient = peer->recipient;

	if (likely(!recipient || recipient->phase == SMR_RECIPIENT_LIVE))
		return 0;
	return recipient->phase == SMR_RECIPIENT_REFUSED ? -recipient->refusal :
							   -FI_EAGAIN;
}

static int reserve(struct smr_conn *conn, const struct smr_request *request)
{
	struct smr_recorder *recorder = conn->ctx->journal.recorder;
	int err = check(conn->peer);

	if (unlikely(err))
		return err;
	if (unlikely(!conn->peer->recipient))
		err = smr_recorder_add(recorder, conn->peer);
	if (likely(!err))
		err = smr_writer_reserve_message(&recorder->writer,
						 request->len);
	return unlikely(err) ? report_error(recorder, err) : 0;
}

static void commit(struct smr_conn *conn, const struct smr_request *request)
{
	bool tagged = request->op == SMR_OP_TAGGED;
	bool has_data = request->flags & FI_REMOTE_CQ_DATA;
	const struct smr_journal_message message = {
		.kind = tagged ? SMR_JOURNAL_TAGGED : SMR_JOURNAL_MSG,
		.flags = has_data ? SMR_JOURNAL_CQ_DATA : 0,
		.tag = tagged ? request->tag : 0,
		.data = has_data ? request->data : 0,
	};

	conn->unrecorded = NULL;
	smr_writer_append(&conn->ctx->journal.recorder->writer,
			  &conn->peer->recipient->destination, &message,
			  &request->payload);
	SMR_FAULT("message-recorded");
}

int smr_recorder_record(struct smr_conn *conn,
			const struct smr_request *request,
			enum smr_publish_stage stage)
{
	if (stage == SMR_PUBLISH_CHECK)
		return check(conn->peer);
	if (stage == SMR_PUBLISH_RESERVE)
		return reserve(conn, request);
	commit(conn, request);
	return 0;
}
