/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_PEER_LINE_H
#define SMR_PEER_LINE_H

/*
 * A line is the socket between two connected endpoints. It carries the request
 * and its answer, and then nothing: its end tells at once of a shutdown, a
 * close or a death. The service thread listens, and all calls need its lock.
 */

#include "peer/name.h"
#include "peer/service.h"

#define SMR_NOTE_MAGIC 0x3f726d73u /* "smr?" */
#define SMR_CM_DATA_MAX 256

enum smr_note_kind {
	SMR_NOTE_REQUEST,
	SMR_NOTE_ACCEPT,
	SMR_NOTE_REJECT,
};

struct smr_note {
	uint32_t magic;
	uint32_t version;
	uint32_t kind;
	uint32_t data_len;
	uint64_t tie; /* random; both ends' stations take the request's */
	struct smr_name station; /* of the speaker's data path */
	struct smr_addr addr;	 /* what its application calls it */
	uint8_t data[SMR_CM_DATA_MAX];
};

struct smr_line {
	struct smr_watch watch;
	bool listening;
	/* The note is NULL at the end, when listening has stopped. */
	void (*heard)(struct smr_line *line, const struct smr_note *note);
};

/* Fails with -EACCES if the other end is another user's. */
int smr_line_listen(struct smr_line *line);
void smr_line_ignore(struct smr_line *line);

/* Fills in the note's head, and sends it with data that fits. */
int smr_line_say(struct smr_line *line, struct smr_note *note, const void *data,
		 size_t len);

/* The other end hears the end, and we can still hear theirs. */
void smr_line_finish(struct smr_line *line);
void smr_line_close(struct smr_line *line);

#endif
