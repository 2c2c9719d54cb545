/* SPDX-License-Identifier: BSD-2-Clause */
/* Cross-memory attach: copies between two processes by the kernel. */
#ifndef SMR_SHM_SETUP_CMA_H
#define SMR_SHM_SETUP_CMA_H

#include "mem/iov.h"
#include "shm/setup/link.h"

/* Applies FI_SMR_ALLOW_PTRACE. */
void smr_cma_prepare(void);

/* Probes on first use that the peer's PID is readable, and is that peer. */
bool smr_cma_works(struct smr_link *link);

/*
 * Both copy all of local, whose length remote must have, or give a negative
 * errno: -ECANCELED for a write that the peer vetoed. After a refusal,
 * smr_cma_works() says no. A read is good only if the source was still valid
 * once it had ended: the caller checks that.
 */
int smr_cma_read(struct smr_link *link, const struct iov_list *local,
		 const struct iov_list *remote);
int smr_cma_write(struct smr_link *link, const struct iov_list *local,
		  const struct iov_list *remote);

#endif
