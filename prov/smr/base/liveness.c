/* SPDX-License-Identifier: BSD-2-Clause */
#include "base/liveness.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"

int smr_liveness_create(struct smr_liveness *liveness)
{
	liveness->fd = smr_memfd_create("smr-life", sizeof(*liveness->word));
	if (liveness->fd < 0)
		return liveness->fd;
	liveness->word =
		mmap(NULL, sizeof(*liveness->word), PROT_READ | PROT_WRITE,
		     MAP_SHARED, liveness->fd, 0);
	if (liveness->word == MAP_FAILED) {
		smr_fd_close(liveness->fd);
		return -ENOMEM;
	}
	return 0;
}

void smr_liveness_destroy(struct smr_liveness *liveness)
{
	smr_liveness_unmap(liveness->word);
	smr_fd_close(liveness->fd);
}

/* Uses the kernel's robust list, as a pthread mutex has no fixed layout. */
int smr_liveness_hold(struct smr_liveness *liveness)
{
	/* Relaxed: no peer has the page before the thread reports ready. */
	atomic_store_explicit(liveness->word, (uint32_t) syscall(SYS_gettid),
			      memory_order_relaxed);
	liveness->entry.next = &liveness->head.list;
	liveness->head = (struct robust_list_head){
		.list.next = &liveness->entry,
		.futex_offset = (long) ((uintptr_t) liveness->word -
					(uintptr_t) &liveness->entry),
	};
	if (syscall(SYS_set_robust_list, &liveness->head,
		    sizeof(liveness->head)))
		return -errno;
	return 0;
}

int smr_liveness_map(const _Atomic uint32_t **word, int fd)
{
	size_t size;
	void *at;

	if (smr_memfd_size(fd, &size) || size < sizeof(**word))
		return -EPROTO;
	at = smr_map_shared(fd, 0, sizeof(**word), PROT_READ);
	if (!at)
		return -errno;
	*word = at;
	return 0;
}

void smr_liveness_unmap(const _Atomic uint32_t *word)
{
	munmap((void *) word, sizeof(*word));
}
