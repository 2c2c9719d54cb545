/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/request.h"

void smr_request_keep(struct smr_request *kept, uint8_t *space,
		      const struct smr_request *request)
{
	size_t copied = smr_request_injected(request);

	*kept = *request;
	if (copied) {
		iov_gather(space, &request->payload, 0, copied, copy_cached);
		iov_list_single(&kept->payload, space, copied);
	}
}

bool smr_request_stage(struct smr_request *staged, uint8_t *space,
		       const struct smr_request *request)
{
	size_t len = request->payload.len;

	*staged = *request;
	iov_list_single(&staged->payload, space, len);
	return iov_gather(space, &request->payload, 0, len, copy_cached);
}
