/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/setup/cma.h"

#include <errno.h>
#include <string.h>
#include <sys/prctl.h>

#include "base/log.h"
#include "base/settings.h"

void smr_cma_prepare(void)
{
	/* Fails only where there is no Yama, and so nothing to allow. */
	if (smr_settings.allow_ptrace)
		prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
}

static void give_up(struct smr_link *link, const char *reason)
{
	static atomic_flag has_warned = ATOMIC_FLAG_INIT;

	link->cma = SMR_CMA_REFUSED;
	/* Relaxed: the flag protects no data. */
	if (!smr_link_is_gone(link) &&
	    !atomic_flag_test_and_set_explicit(&has_warned,
					       memory_order_relaxed))
		smr_log_fallback(
			"CMA with %s is refused (%s), so long payloads take "
			"two copies; under Yama, FI_SMR_ALLOW_PTRACE=1 allows "
			"it",
			link->peer.name.text, reason);
}

static int outcome(struct smr_link *link, ssize_t copied, size_t len)
{
	int err = copied < 0 ? errno : EFAULT;

	if (copied == (ssize_t) len)
		return 0;
	/* These concern one buffer or one moment, not the pair. */
	if (err != EFAULT && err != ENOMEM)
		give_up(link, strerror(err));
	return -err;
}

int smr_cma_read(struct smr_link *link, const struct iov_list *local,
		 const struct iov_list *remote)
{
	/* A dead peer's PID may be reused. */
	if (smr_liveness_ended(link->liveness))
		return -ESRCH;
	return outcome(link,
		       process_vm_readv(link->pid, local->iov, local->count,
					remote->iov, remote->count, 0),
		       local->len);
}

/* The vector lies where the peer can veto it: see shm/wire/access.h. */
int smr_cma_write(struct smr_link *link, const struct iov_list *local,
		  const struct iov_list *remote)
{
	struct smr_cma_vector *dest = &link->out.channel->cma_dest;
	ssize_t copied;

	static_assert(sizeof(struct smr_range) == sizeof(struct iovec),
		      "the kernel reads ranges as a vector");
	if (smr_liveness_ended(link->liveness))
		return -ESRCH;
	smr_ranges_from_list(dest->ranges, remote);
	copied = process_vm_writev(link->pid, local->iov, local->count,
				   (const struct iovec *) dest,
				   1 + remote->count, 0);
	return copied < 0 && errno == EINVAL ?
		       -ECANCELED :
		       outcome(link, copied, local->len);
}

static void probe(struct smr_link *link)
{
	struct smr_range where = {link->peer.incarnation_at, sizeof(uint64_t)};
	struct iov_list local, remote;
	uint64_t found = 0;

	link->cma = SMR_CMA_REFUSED;
	if (smr_settings.disable_cma)
		return;
	if (!link->pid) {
		give_up(link, "it is in another PID namespace");
		return;
	}
	iov_list_single(&local, &found, sizeof(found));
	smr_ranges_to_list(&remote, &where, 1);
	if (!smr_cma_read(link, &local, &remote) &&
	    found == link->peer.incarnation)
		link->cma = SMR_CMA_WORKS;
	else
		give_up(link, "its PID is not that process");
}

bool smr_cma_works(struct smr_link *link)
{
	if (unlikely(link->cma == SMR_CMA_UNTRIED))
		probe(link);
	return link->cma == SMR_CMA_WORKS;
}
