/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_PROTO_RECORDER_H
#define SMR_PROTO_RECORDER_H

/* A port's journal, and the way of its messages into it. */

#include "journal/runs.h"
#include "journal/writer.h"
#include "proto/op.h"

struct smr_loan;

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
	int refusal;	       /* a positive error */
	struct smr_runs has;   /* what it needs no replay of */
	uint64_t wanted;       /* the next message to replay... */
	struct smr_loan *loan; /* ...and its payload, if long and checked */
};

struct smr_recorder {
	char *path;
	int complained; /* of this error last */
	struct smr_writer writer;
};

/* Creates the port's journal if the settings ask for one. */
int smr_recorder_open(struct smr_port *port);

/* The file is removed if the port never opened. */
void smr_recorder_close(struct smr_port *port);

/* Sends a message and records it, or does neither. */
int smr_recorder_send(struct smr_conn *conn, const struct smr_request *request);

/* For the moment when nothing can stop the message, and no peer yet sees it. */
void smr_recorder_commit(struct smr_conn *conn);

#endif
