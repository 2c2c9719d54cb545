/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_API_CM_SOCK_H
#define SMR_API_CM_SOCK_H

/*
 * A CM socket is the socket between two connected endpoints. It carries the
 * request and its answer, and then nothing: its end tells at once of a
 * shutdown, a close or a death. The service thread listens, and all calls need
 * its lock.
 */

#include "base/name.h"
#include "base/service.h"

#define SMR_CM_MSG_MAGIC 0x3f726d73u /* "smr?" */
#define SMR_CM_DATA_MAX 256

enum smr_cm_msg_kind {
	SMR_CM_MSG_REQUEST,
	SMR_CM_MSG_ACCEPT,
	SMR_CM_MSG_REJECT,
};

struct smr_cm_msg {
	uint32_t magic;
	uint32_t version;
	uint32_t kind;
	uint32_t data_len;
	uint64_t cm_cookie;   /* random; both ends' shm endpoints take the
				 request's */
	struct smr_name shm;  /* of the speaker's data path */
	struct smr_addr addr; /* what its application calls it */
	uint8_t data[SMR_CM_DATA_MAX];
};

struct smr_cm_sock {
	struct smr_watch watch;
	bool listening;
	/* The note is NULL at the end, when listening has stopped. */
	void (*received)(struct smr_cm_sock *sock,
			 const struct smr_cm_msg *msg);
};

/* Fails with -EACCES if the other end is another user's. */
int smr_cm_sock_listen(struct smr_cm_sock *sock);
void smr_cm_sock_ignore(struct smr_cm_sock *sock);

/* Fills in the note's head, and sends it with data that fits. */
int smr_cm_sock_send(struct smr_cm_sock *sock, struct smr_cm_msg *msg,
		     const void *data, size_t len);

/* The other end hears the end, and we can still hear theirs. */
void smr_cm_sock_finish(struct smr_cm_sock *sock);
void smr_cm_sock_close(struct smr_cm_sock *sock);

#endif
