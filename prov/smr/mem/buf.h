/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_MEM_BUF_H
#define SMR_MEM_BUF_H

/*
 * The source or destination of a copy: a plain vector, or spans of registered
 * memory, whose registration may end at any time.
 */

#include "mem/iov.h"
#include "mem/keys.h"

struct smr_buf_span {
	struct smr_key_ref ref;
	size_t offset; /* from the region's first byte */
	size_t len;
};

struct smr_buf {
	size_t len;
	unsigned span_count; /* 0 for a plain vector */
	uint8_t device;	     /* of some piece; 0 if all of it is host memory */
	union {
		struct iov_list list;
		struct smr_buf_span spans[SMR_IOV_LIMIT];
	};
};

static inline void smr_buf_from_list(struct smr_buf *memory,
				     const struct iov_list *list)
{
	memory->len = list->len;
	memory->span_count = 0;
	memory->list = *list;
	memory->device = 0;
	for (size_t i = 0; !iov_is_host(list) && i < list->count; i++)
		memory->device = memory->device ?: list->devices[i];
}

static inline void smr_buf_from_buffer(struct smr_buf *memory, void *buf,
				       size_t len)
{
	memory->len = len;
	memory->span_count = 0;
	memory->device = 0;
	iov_list_single(&memory->list, buf, len);
}

/*
 * Checks each span's key, range and rights; the error is positive. With our own
 * key table, hold the pin across this and any use of a slice.
 */
int smr_buf_from_spans(struct smr_buf *memory, const struct smr_keys *keys,
		       const struct smr_span *spans, unsigned count,
		       unsigned rights);

/*
 * Describes the start of a range within the memory, as much as lies in one
 * span, and gives that span's registration if ref is not NULL. False if the
 * registration has ended.
 */
bool smr_buf_slice(const struct smr_buf *memory, size_t offset, size_t len,
		   struct iov_list *slice, const struct smr_key_ref **ref);

/*
 * An endpoint pins registered memory while it reads or writes it for a peer.
 * The close of a region revokes its key, and then waits for any pin to end.
 */
struct smr_pin {
	_Atomic uint32_t count; /* odd while the pin is held */
};

static inline void smr_pin(struct smr_pin *pin)
{
	/* Sequentially consistent, with the fence in smr_keys_revoke(). */
	atomic_fetch_add_explicit(&pin->count, 1, memory_order_seq_cst);
}

static inline void smr_unpin(struct smr_pin *pin)
{
	/* Relaxed: only the holder writes it. */
	uint32_t count =
		atomic_load_explicit(&pin->count, memory_order_relaxed);

	/* Release, to smr_pin_count(): the bytes that were written. */
	atomic_store_explicit(&pin->count, count + 1, memory_order_release);
}

static inline uint32_t smr_pin_count(struct smr_pin *pin)
{
	/* Acquire, from smr_unpin(). */
	return atomic_load_explicit(&pin->count, memory_order_acquire);
}

/* These two do nothing for a plain vector. */
static inline void smr_buf_pin(struct smr_pin *pin, const struct smr_buf *buf)
{
	if (buf->span_count)
		smr_pin(pin);
}

static inline void smr_buf_unpin(struct smr_pin *pin, const struct smr_buf *buf)
{
	if (buf->span_count)
		smr_unpin(pin);
}

/* Makes spans durable. Needs the pin, and gives 0 or a positive error. */
int smr_buf_commit(const struct smr_buf *memory);

/* The same for every region of a domain that can be made durable. */
int smr_buf_commit_all(const struct smr_keys *keys);

/* Both need the pin. If one is false, smr_buf_error() says why. */
bool smr_buf_write(const struct smr_buf *memory, size_t offset,
		   const void *from, size_t len);
bool smr_buf_read(const struct smr_buf *memory, size_t offset, void *to,
		  size_t len, copy_fn *copy);

/* FI_EKEYREJECTED if a registration has ended, and otherwise SMR_ECOPY. */
int smr_buf_error(const struct smr_buf *memory);

#endif
