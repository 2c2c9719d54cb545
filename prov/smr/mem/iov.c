/* SPDX-License-Identifier: BSD-2-Clause */
#include "mem/iov.h"

bool iov_list_init(struct iov_list *list, const struct iovec *iov, size_t count)
{
	size_t len = 0;

	if (count > IOV_LIST_MAX)
		return false;
	for (size_t i = 0; i < count; i++) {
		if (__builtin_add_overflow(len, iov[i].iov_len, &len))
			return false;
		list->iov[i] = iov[i];
	}
	list->count = count;
	list->len = len;
	return true;
}

static ALWAYS_INLINE bool range_in_first_piece(const struct iov_list *list,
					       size_t offset, size_t len)
{
	return list->count && offset < list->iov[0].iov_len &&
	       len <= list->iov[0].iov_len - offset;
}

void iov_slice(struct iov_list *out, const struct iov_list *list, size_t offset,
	       size_t len)
{
	size_t count = 0, left = len;

	for (size_t i = 0; i < list->count && left; i++) {
		struct iovec piece = list->iov[i];

		if (offset >= piece.iov_len) {
			offset -= piece.iov_len;
			continue;
		}
		piece.iov_base = (char *) piece.iov_base + offset;
		piece.iov_len = MIN(piece.iov_len - offset, left);
		out->iov[count++] = piece;
		left -= piece.iov_len;
		offset = 0;
	}
	out->count = count;
	out->len = len - left;
}

static NOINLINE void gather_pieces(char *dst, const struct iov_list *list,
				   size_t offset, size_t len, copy_fn *copy)
{
	struct iov_list range;

	iov_slice(&range, list, offset, len);
	for (size_t i = 0; i < range.count; i++) {
		copy(dst, range.iov[i].iov_base, range.iov[i].iov_len);
		dst += range.iov[i].iov_len;
	}
}

static NOINLINE void scatter_pieces(const struct iov_list *list, size_t offset,
				    const char *src, size_t len, copy_fn *copy)
{
	struct iov_list range;

	iov_slice(&range, list, offset, len);
	for (size_t i = 0; i < range.count; i++) {
		copy(range.iov[i].iov_base, src, range.iov[i].iov_len);
		src += range.iov[i].iov_len;
	}
}

void iov_gather(void *dst, const struct iov_list *list, size_t offset,
		size_t len, copy_fn *copy)
{
	if (likely(len && range_in_first_piece(list, offset, len)))
		copy(dst, (char *) list->iov[0].iov_base + offset, len);
	else
		gather_pieces(dst, list, offset, len, copy);
}

void iov_scatter(const struct iov_list *list, size_t offset, const void *src,
		 size_t len, copy_fn *copy)
{
	if (likely(len && range_in_first_piece(list, offset, len)))
		copy((char *) list->iov[0].iov_base + offset, src, len);
	else
		scatter_pieces(list, offset, src, len, copy);
}

bool smr_ranges_to_list(struct iov_list *list, const struct smr_range *ranges,
			size_t count)
{
	struct iovec iov[IOV_LIST_MAX];

	if (count > IOV_LIST_MAX)
		return false;
	for (size_t i = 0; i < count; i++)
		iov[i] = (struct iovec){(void *) (uintptr_t) ranges[i].addr,
					ranges[i].len};
	return iov_list_init(list, iov, count);
}

void smr_ranges_from_list(struct smr_range *ranges, const struct iov_list *list)
{
	for (size_t i = 0; i < list->count; i++)
		ranges[i] =
			(struct smr_range){(uintptr_t) list->iov[i].iov_base,
					   list->iov[i].iov_len};
}
