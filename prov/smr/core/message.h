/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Messages that cannot be delivered in one step: the unexpected and the long. A
 * short one is copied (HERE). A long one is only a header at first
 * (WITH_SENDER). If no receive comes soon, its payload is fetched into private
 * memory, within the allowance, so that its sender can complete.
 *
 *	WITH_SENDER --- matched ---> DELIVERING --> completion
 *	     | due                                      ^
 *	     +--> FETCHING --> HERE --- matched, copy --+
 *
 *	transport                 core
 *	smr_message_arrive() -->  match, or queue as unexpected
 *	      <-- start_recv ---  on a match, or when the fetch is due
 *	smr_rndv_done() ------->  complete the receive, or keep as HERE
 *
 * A message is LOST if its sender goes before the payload has come.
 *
 * Invariant: a queued message holds no command slot and no pool buffer, so it
 * never blocks later messages, and messages match in order of arrival.
 */
#ifndef SMR_CORE_MESSAGE_H
#define SMR_CORE_MESSAGE_H

#include "core/backpressure.h"
#include "core/recv.h"

enum smr_message_state {
	SMR_MESSAGE_HERE,
	SMR_MESSAGE_WITH_SENDER,
	SMR_MESSAGE_FETCHING,	/* into our own memory */
	SMR_MESSAGE_DELIVERING, /* into a receive's */
	SMR_MESSAGE_LOST,	/* its sender has gone */
};

enum smr_message_match_state {
	SMR_MESSAGE_QUEUED,
	SMR_MESSAGE_CLAIMED,
	SMR_MESSAGE_MATCHED,
	SMR_MESSAGE_DISCARDED,
};

struct smr_message {
	struct smr_match_entry match; /* its order also links the other lists */
	struct smr_envelope envelope;
	union {
		void *claim;
		struct smr_placement placement;
	};
	struct smr_rndv *rndv; /* while the sender awaits our response */
	uint8_t *payload;
	struct smr_charge charge;
	uint64_t arrival;
	uint8_t state;
	uint8_t match_state;
	uint8_t pool;	  /* SMR_RECORD_SIZES if it came from malloc */
	uint8_t misses;	  /* see mpich.h */
	bool copy_failed; /* which is how it was lost */
	uint8_t space[];
};

/* A message as its transport hands it over. */
struct smr_arrival {
	uint8_t op;
	bool has_data;
	bool awaits_match; /* its sender completes only once it is matched */
	bool is_coming;	   /* its whole payload is sent eagerly */
	uint64_t tag;
	uint64_t data;
	size_t len;
	const void *payload;   /* NULL if that is still with the sender */
	struct smr_rndv *rndv; /* NULL unless the sender waits for us */
};

/* Gives -FI_ENOMEM, having done nothing, if it must be handed over again. */
int smr_message_arrive(struct smr_conn *conn,
		       const struct smr_arrival *arrival);

/* For a transport: a rendezvous has ended, with 0 or a positive error. */
void smr_rndv_done(struct smr_rndv *rndv, int err);

/* An rx_size of 0 is no limit. */
void smr_srx_init(struct smr_srx *srx, size_t rx_size);

/* Its contexts must have dropped their messages. */
void smr_srx_destroy(struct smr_srx *srx);

static inline struct smr_message *
smr_message_find(struct smr_srx *srx, uint8_t op,
		 const struct smr_match_entry *recv)
{
	struct smr_match_entry *entry =
		smr_msg_queue_find(&srx->unexpected[op], recv);

	return entry ? owner_of(entry, struct smr_message, match) : NULL;
}

struct smr_message *smr_message_find_claimed(struct smr_srx *srx,
					     void *context);

/* Whether a payload is on its way into the receive with this context. */
bool smr_messages_are_filling(struct smr_ep_ctx *ctx, void *context);

/* True if the receive is still posted, and can take another message. */
bool smr_message_match(struct smr_message *message, struct smr_recv *recv);
void smr_message_claim(struct smr_message *message, void *context);
void smr_message_discard(struct smr_message *message);

/* Starts the fetches that are due. False if there were none. */
bool smr_messages_fetch(struct smr_conn *conn);

/* Whether a message of this peer, from before that arrival, is unmatched. */
bool smr_messages_wait_before(struct smr_conn *conn, uint64_t arrival);

/* Frees a closing context's messages, after its transfers have ended. */
void smr_messages_drop(struct smr_ep_ctx *ctx);

#endif
