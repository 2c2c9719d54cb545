/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Reads and writes a peer's memory: through a mapping of its heap, or by CMA.
 */
#ifndef SMR_SHM_PEER_MEM_H
#define SMR_SHM_PEER_MEM_H

#include "shm/setup/link.h"

/*
 * The local address of a range of the peer's heap, which is mapped on first
 * use. -EAGAIN while that is under way.
 */
int smr_mapping_reach(struct smr_link *link, const struct iovec *remote,
		      bool writing, char **local);

/*
 * Like smr_cma_read() and smr_cma_write(), on which they fall back. In_heap:
 * the peer says that all of remote lies in its heap.
 */
int smr_peer_read(struct smr_link *link, const struct iov_list *local,
		  const struct iov_list *remote, bool in_heap);

int smr_peer_write(struct smr_link *link, const struct iov_list *local,
		   const struct iov_list *remote, bool in_heap);

#endif
