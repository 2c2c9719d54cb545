/* SPDX-License-Identifier: BSD-2-Clause */
#include "mem/buf.h"

#include <rdma/fi_errno.h>

#include "base/fd.h"
#include "base/log.h"
#include "mem/heap/durable.h"
#include "mem/hmem/device.h"

int smr_buf_from_spans(struct smr_buf *memory, const struct smr_keys *keys,
		       const struct smr_span *spans, unsigned count,
		       unsigned rights)
{
	memory->len = 0;
	memory->span_count = count;
	memory->device = 0;
	for (unsigned i = 0; i < count; i++) {
		struct smr_buf_span *span = &memory->spans[i];

		if (!keys || !smr_keys_find(keys, spans[i].key, &span->ref))
			return FI_EKEYREJECTED;
		if (!smr_key_allows(span->ref.entry, &spans[i], rights))
			return FI_EACCES;
		span->offset = spans[i].addr - span->ref.entry->base;
		span->len = spans[i].len;
		memory->len += span->len;
		if (unlikely(smr_key_device(span->ref.entry)))
			memory->device = smr_key_device(span->ref.entry);
	}
	return 0;
}

static bool slice_span(const struct smr_buf_span *span, size_t offset,
		       size_t len, struct iov_list *slice)
{
	const struct smr_key_entry *entry = span->ref.entry;
	struct iov_list whole;

	if (!smr_key_holds(&span->ref))
		return false;
	offset += span->offset;
	if (likely(entry->count == 1)) {
		iov_list_single(
			slice,
			(void *) (uintptr_t) (entry->ranges[0].addr + offset),
			len);
		slice->devices[0] = smr_key_device(entry);
		return true;
	}
	if (!smr_ranges_to_list(&whole, entry->ranges, entry->count))
		return false;
	for (size_t i = 0; i < whole.count; i++)
		whole.devices[i] = smr_key_device(entry);
	iov_slice(slice, &whole, offset, len);
	return slice->len == len;
}

bool smr_buf_slice(const struct smr_buf *memory, size_t offset, size_t len,
		   struct iov_list *slice, const struct smr_key_ref **ref)
{
	const struct smr_buf_span *span = memory->spans;

	if (!memory->span_count) {
		iov_slice(slice, &memory->list, offset, len);
		return true;
	}
	for (; offset >= span->len; span++)
		offset -= span->len;
	if (ref)
		*ref = &span->ref;
	return slice_span(span, offset, MIN(len, span->len - offset), slice);
}

static int flush(const struct iov_list *list, enum smr_durability how)
{
	int err = smr_durable_flush(list, how);

	if (err)
		SMR_WARN(EP_DATA,
			 "a write is not durable: %s; check the storage behind "
			 "the region\n",
			 smr_explain(err));
	return err ? FI_EIO : 0;
}

int smr_buf_commit(const struct smr_buf *memory)
{
	const struct smr_key_ref *ref = NULL;
	struct iov_list slice;

	for (size_t done = 0; done < memory->len; done += slice.len) {
		int err;

		if (!smr_buf_slice(memory, done, memory->len - done, &slice,
				   &ref) ||
		    !ref)
			return FI_EKEYREJECTED;
		err = flush(&slice, ref->entry->traits & SMR_TRAIT_SYNC ?
					    SMR_DURABLE_BY_CACHE :
					    SMR_DURABLE_BY_MSYNC);
		if (err)
			return err;
	}
	return 0;
}

/*
 * Peers write directly, so only the kernel knows which pages have changed. It
 * tracks that for persistent memory too.
 */
int smr_buf_commit_all(const struct smr_keys *keys)
{
	struct smr_key_ref ref = {0};
	struct iov_list whole;
	int err = 0;

	while (!err && keys && smr_keys_next(keys, &ref))
		if (ref.entry->rights & SMR_RIGHT_COMMIT &&
		    smr_ranges_to_list(&whole, ref.entry->ranges,
				       ref.entry->count))
			err = flush(&whole, SMR_DURABLE_BY_MSYNC);
	return err;
}

bool smr_buf_write(const struct smr_buf *memory, size_t offset,
		   const void *from, size_t len)
{
	struct iov_list slice;

	if (!memory->span_count)
		return iov_scatter(&memory->list, offset, from, len,
				   copy_from_shared);
	for (size_t done = 0; done < len; done += slice.len) {
		if (!smr_buf_slice(memory, offset + done, len - done, &slice,
				   NULL) ||
		    !iov_scatter(&slice, 0, (const char *) from + done,
				 slice.len, copy_cached))
			return false;
	}
	return true;
}

bool smr_buf_read(const struct smr_buf *memory, size_t offset, void *to,
		  size_t len, copy_fn *copy)
{
	struct iov_list slice;

	if (!memory->span_count)
		return iov_gather(to, &memory->list, offset, len, copy);
	for (size_t done = 0; done < len; done += slice.len) {
		if (!smr_buf_slice(memory, offset + done, len - done, &slice,
				   NULL) ||
		    !iov_gather((char *) to + done, &slice, 0, slice.len, copy))
			return false;
	}
	return true;
}

int smr_buf_error(const struct smr_buf *memory)
{
	for (unsigned i = 0; i < memory->span_count; i++)
		if (!smr_key_holds(&memory->spans[i].ref))
			return FI_EKEYREJECTED;
	return SMR_ECOPY;
}
