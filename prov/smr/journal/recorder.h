/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_JOURNAL_RECORDER_H
#define SMR_JOURNAL_RECORDER_H

/* A context's journal, and the way of its messages into it. */

#include "journal/runs.h"
#include "journal/writer.h"
#include "shm/op.h"

struct smr_mapped_payload;

enum smr_recipient_phase {
	SMR_RECIPIENT_LIVE,	 /* it takes new messages */
	SMR_RECIPIENT_LISTENING, /* to its position */
	SMR_RECIPIENT_ANSWERING, /* with a verdict */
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
	struct smr_runs has; /* what it needs no replay of */
	uint64_t wanted;     /* the next message to replay... */
	struct smr_mapped_payload
		*mapped;      /* ...and its payload, if long and checked */
	bool short_of_memory; /* that message waits for some */
};

struct smr_recorder {
	char *path;
	int complained; /* of this error last */
	struct smr_writer writer;
};

/* Creates the context's journal if the settings ask for one. */
int smr_recorder_open(struct smr_ep_ctx *ctx);

/* The file is removed if the context never opened. */
void smr_recorder_close(struct smr_ep_ctx *ctx);

/* Makes a recipient of a peer that is none yet. Gives the writer's errors. */
int smr_recorder_add(struct smr_recorder *recorder, struct smr_peer *peer);

/* 0 if the peer takes new messages now; otherwise what a send to it gives. */
static inline int smr_recorder_check(const struct smr_peer *peer)
{
	const struct smr_recipient *recipient = peer->recipient;

	if (likely(!recipient || recipient->phase == SMR_RECIPIENT_LIVE))
		return 0;
	return recipient->phase == SMR_RECIPIENT_REFUSED ? -recipient->refusal :
							   -FI_EAGAIN;
}

/* Sends a message and records it, or does neither. */
int smr_recorder_send(struct smr_conn *conn, const struct smr_request *request);

/* For the moment when nothing can stop the message, and no peer yet sees it. */
void smr_recorder_commit(struct smr_conn *conn);

#endif
