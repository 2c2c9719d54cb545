/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_JOURNAL_RECORDER_H
#define SMR_JOURNAL_RECORDER_H

/* Records each message that an endpoint sends in its journal. */

#include "core/conn.h"
#include "journal/runs.h"
#include "journal/writer.h"

struct smr_mapped_payload;

enum smr_recipient_phase {
	SMR_RECIPIENT_LIVE,	 /* it takes new messages */
	SMR_RECIPIENT_LISTENING, /* receiving its position */
	SMR_RECIPIENT_ANSWERING, /* our REPLY is yet to be sent */
	SMR_RECIPIENT_REPLAYING,
	SMR_RECIPIENT_REFUSED,
};

/* A peer that messages have been recorded for, through all its incarnations. */
struct smr_recipient {
	struct smr_destination destination;
	bool trim_due;

	/* Of its present incarnation. */
	enum smr_recipient_phase phase;
	int refusal;	     /* a positive error */
	struct smr_runs has; /* messages that need no replay */
	uint64_t wanted;     /* the next message to replay... */
	struct smr_mapped_payload
		*mapped;      /* ...and its payload, if long and checked */
	bool short_of_memory; /* that message waits for some */
};

struct smr_recorder {
	char *path;
	int complained; /* the error last reported */
	struct smr_writer writer;
};

/* Creates the ep_ctx's journal if the settings ask for one. */
int smr_recorder_open(struct smr_ep_ctx *ctx);

/* Removes the file if the ep_ctx was never opened. */
void smr_recorder_close(struct smr_ep_ctx *ctx);

/* Makes a recipient of a peer that is none yet. Gives the writer's errors. */
int smr_recorder_add(struct smr_recorder *recorder, struct smr_peer *peer);

/* The before_publish hook: a message is both sent and recorded, or neither. */
int smr_recorder_record(struct smr_conn *conn,
			const struct smr_request *request,
			enum smr_publish_stage stage);

#endif
