/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_API_CM_SOCK_H
#define SMR_API_CM_SOCK_H

/*
 * The Unix socket between two connected endpoints (see cm.h). It carries the
 * request and the reply; after that, EOF signals a shutdown, close or death.
 * The service thread reads it, and every function here needs the service lock.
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
	uint64_t cm_cookie;   /* pairs the two ends; chosen by the client */
	struct smr_name shm;  /* the sender's name for the transport */
	struct smr_addr addr; /* the sender's, as fi_getname gives it */
	uint8_t data[SMR_CM_DATA_MAX];
};

struct smr_cm_sock {
	struct smr_watch watch;
	bool listening;
	/* msg is NULL on EOF or bad input; listening has then stopped. */
	void (*received)(struct smr_cm_sock *sock,
			 const struct smr_cm_msg *msg);
};

/* Fails with -EACCES if the other end is another user's. */
int smr_cm_sock_listen(struct smr_cm_sock *sock);
void smr_cm_sock_ignore(struct smr_cm_sock *sock);

/* Fills in the header and sends. len is at most SMR_CM_DATA_MAX. */
int smr_cm_sock_send(struct smr_cm_sock *sock, struct smr_cm_msg *msg,
		     const void *data, size_t len);

/* Half-close: the peer sees EOF, and we can still read. */
void smr_cm_sock_finish(struct smr_cm_sock *sock);
void smr_cm_sock_close(struct smr_cm_sock *sock);

#endif
