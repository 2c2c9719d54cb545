/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_PEER_GREETING_H
#define SMR_PEER_GREETING_H

/* The one message that each side of a call sends, beside its descriptors. */

#include "peer/link.h"

#define SMR_GREETING_MAGIC 0x21726d73u /* "smr!" */

enum smr_errand {
	SMR_ERRAND_LINK,   /* each side sends its region and its life word */
	SMR_ERRAND_KEYS,   /* the callee sends its table of registered memory */
	SMR_ERRAND_REPORT, /* for smr top: see peer/report.h */
	SMR_ERRAND_SEGMENT, /* the callee sends a segment and its census */
	SMR_ERRAND_DEEP, /* the callee opens its deep pool, and sends its region
			  */
	SMR_ERRAND_COUNT,
};

struct smr_greeting {
	/* These two keep their place in every version. */
	uint32_t magic;
	uint32_t version;

	uint32_t errand;
	uint32_t refusal; /* an errno, in an answer */
	uint64_t callee;  /* the incarnation meant, or 0 for any */
	uint64_t tie;	  /* the caller's: see struct smr_station */
	struct smr_identity from;
	struct smr_name alias; /* the source address of its messages */
	struct smr_segment_offer segment;
};

/*
 * Checks len bytes from a peer. Gives -EPROTO for what is no greeting, and
 * logs both versions and gives -EPROTONOSUPPORT for another layout's.
 */
int smr_greeting_check(const struct smr_greeting *greeting, size_t len);

#endif
