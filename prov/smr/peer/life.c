/* SPDX-License-Identifier: BSD-2-Clause */
#include "peer/life.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"

int smr_life_create(struct smr_life *life)
{
	life->fd = smr_memfd_create("smr-life", sizeof(*life->word));
	if (life->fd < 0)
		return life->fd;
	life->word = mmap(NULL, sizeof(*life->word), PROT_READ | PROT_WRITE,
			  MAP_SHARED, life->fd, 0);
	if (life->word == MAP_FAILED) {
		smr_fd_close(life->fd);
		return -ENOMEM;
	}
	return 0;
}

void smr_life_destroy(struct smr_life *life)
{
	smr_life_unmap(life->word);
	smr_fd_close(life->fd);
}

/* The kernel's interface fixes where the word is; a libc's mutex would not. */
int smr_life_hold(struct smr_life *life)
{
	/* Relaxed: no peer has the page before the thread reports ready. */
	atomic_store_explicit(life->word, (uint32_t) syscall(SYS_gettid),
			      memory_order_relaxed);
	life->entry.next = &life->head.list;
	life->head = (struct robust_list_head){
		.list.next = &life->entry,
		.futex_offset = (long) ((uintptr_t) life->word -
					(uintptr_t) &life->entry),
	};
	if (syscall(SYS_set_robust_list, &life->head, sizeof(life->head)))
		return -errno;
	return 0;
}

int smr_life_map(const _Atomic uint32_t **word, int fd)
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

void smr_life_unmap(const _Atomic uint32_t *word)
{
	munmap((void *) word, sizeof(*word));
}
