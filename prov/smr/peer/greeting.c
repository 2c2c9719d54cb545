/* SPDX-License-Identifier: BSD-2-Clause */
#include "peer/greeting.h"

#include <errno.h>

#include "base/log.h"

#define ERRNO_MAX 4095

int smr_greeting_check(const struct smr_greeting *greeting, size_t len)
{
	if (len < offsetof(struct smr_greeting, errand) ||
	    greeting->magic != SMR_GREETING_MAGIC)
		return -EPROTO;
	if (greeting->version != SMR_LAYOUT_VERSION) {
		SMR_WARN(EP_CTRL,
			 "refusing a peer with layout version %u, as ours is "
			 "%u; run the same smr release in both processes\n",
			 greeting->version, SMR_LAYOUT_VERSION);
		return -EPROTONOSUPPORT;
	}
	if (len != sizeof(*greeting) || greeting->errand >= SMR_ERRAND_COUNT ||
	    greeting->refusal > ERRNO_MAX ||
	    !smr_name_is_valid(&greeting->from.name) ||
	    !smr_name_is_valid(&greeting->alias))
		return -EPROTO;
	return 0;
}
