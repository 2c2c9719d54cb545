/* SPDX-License-Identifier: BSD-2-Clause */
#include "mem/iov.h"
#include "mem/hmem/device.h"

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
	list->count = (uint32_t) count;
	list->any_device = 0;
	list->len = len;
	return true;
}

static ALWAYS_INLINE bool is_in_first_host_piece(const struct iov_list *list,
						 size_t offset, size_t len)
{
	return list->count && iov_is_host(list) &&
	       offset < list->iov[0].iov_len &&
	       len <= list->iov[0].iov_len - offset;
}

void iov_slice(struct iov_list *out, const struct iov_list *list, size_t offset,
	       size_t len)
{
	uint32_t count = 0;
	size_t left = len;

	out->any_device = 0;
	for (size_t i = 0; i < list->count && left; i++) {
		struct iovec piece = list->iov[i];

		if (offset >= piece.iov_len) {
			offset -= piece.iov_len;
			continue;
		}
		piece.iov_base = (char *) piece.iov_base + offset;
		piece.iov_len = MIN(piece.iov_len - offset, left);
		out->devices[count] = list->devices[i];
		out->iov[count++] = piece;
		left -= piece.iov_len;
		offset = 0;
	}
	out->count = count;
	out->len = len - left;
}

static NOINLINE bool gather_pieces(char *dst, const struct iov_list *list,
				   size_t offset, size_t len, copy_fn *copy)
{
	struct iov_list range;

	iov_slice(&range, list, offset, len);
	for (size_t i = 0; i < range.count; i++) {
		if (!range.devices[i])
			copy(dst, range.iov[i].iov_base, range.iov[i].iov_len);
		else if (!smr_device_read(range.devices[i], dst, &range.iov[i]))
			return false;
		dst += range.iov[i].iov_len;
	}
	return true;
}

static NOINLINE bool scatter_pieces(const struct iov_list *list, size_t offset,
				    const char *src, size_t len, copy_fn *copy)
{
	struct iov_list range;

	iov_slice(&range, list, offset, len);
	for (size_t i = 0; i < range.count; i++) {
		if (!range.devices[i])
			copy(range.iov[i].iov_base, src, range.iov[i].iov_len);
		else if (!smr_device_write(range.devices[i], &range.iov[i],
					   src))
			return false;
		src += range.iov[i].iov_len;
	}
	return true;
}

bool iov_gather(void *dst, const struct iov_list *list, size_t offset,
		size_t len, copy_fn *copy)
{
	if (unlikely(!len || !is_in_first_host_piece(list, offset, len)))
		return gather_pieces(dst, list, offset, len, copy);
	copy(dst, (char *) list->iov[0].iov_base + offset, len);
	return true;
}

bool iov_scatter(const struct iov_list *list, size_t offset, const void *src,
		 size_t len, copy_fn *copy)
{
	if (unlikely(!len || !is_in_first_host_piece(list, offset, len)))
		return scatter_pieces(list, offset, src, len, copy);
	copy((char *) list->iov[0].iov_base + offset, src, len);
	return true;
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
