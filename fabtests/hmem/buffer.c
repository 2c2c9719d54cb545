/* SPDX-License-Identifier: BSD-2-Clause */
#include "buffer.h"

#include <string.h>

static void copy(const struct buffer *buffer, void *dst, const void *src,
		 size_t len)
{
	if (buffer->place == DEVICE)
		device_copy(dst, src, len);
	else
		memcpy(dst, src, len);
}

struct buffer buffer_open(struct ft_ep *ep, size_t len, enum place place)
{
	static _Atomic uint64_t last_key;
	size_t whole = len + 2 * BUFFER_GUARD;
	char *block = place == DEVICE ? device_alloc(whole) : ft_alloc(whole);
	struct buffer buffer = {block + BUFFER_GUARD, len, place,
				.key = ++last_key};
	struct iovec iov = {buffer.addr, len};
	struct fi_mr_attr attr = device_attr(&iov, buffer.key);
	char *blank = ft_alloc(whole);

	copy(&buffer, block, blank, whole);
	ft_free(blank);
	if (place == HOST)
		attr.iface = FI_HMEM_SYSTEM;
	FT_OK(fi_mr_regattr(ep->domain, &attr, 0, &buffer.mr));
	buffer.desc = fi_mr_desc(buffer.mr);
	return buffer;
}

void buffer_unregister(struct buffer *buffer)
{
	if (buffer->mr)
		FT_OK(fi_close(&buffer->mr->fid));
	buffer->mr = NULL;
}

void buffer_close(struct buffer *buffer)
{
	char guards[2 * BUFFER_GUARD];

	buffer_unregister(buffer);
	copy(buffer, guards, buffer->addr - BUFFER_GUARD, BUFFER_GUARD);
	copy(buffer, guards + BUFFER_GUARD, buffer->addr + buffer->len,
	     BUFFER_GUARD);
	ft_verify_blank(guards, sizeof(guards));
	if (buffer->place == DEVICE)
		device_free(buffer->addr - BUFFER_GUARD);
	else
		ft_free(buffer->addr - BUFFER_GUARD);
}

void buffer_fill(const struct buffer *buffer, size_t len, uint64_t seed)
{
	char *bytes = ft_alloc(buffer->len);

	ft_fill(bytes, len, seed);
	copy(buffer, buffer->addr, bytes, buffer->len);
	ft_free(bytes);
}

void buffer_check(const struct buffer *buffer, size_t len, uint64_t seed)
{
	char *bytes = ft_alloc(buffer->len);

	copy(buffer, bytes, buffer->addr, buffer->len);
	ft_payload_verify(bytes, len, seed);
	ft_payload_verify_blank(bytes + len, buffer->len - len);
	ft_payload_free(bytes);
}

void buffer_pass(struct ft_ep *ep, struct buffer *buffer, uint64_t seed)
{
	if (ft_rank == 0) {
		buffer_fill(buffer, buffer->len, seed);
		ft_barrier();
		buffer_send(ep, buffer, 1, seed);
		ft_await(&ep->tx, buffer);
	} else {
		buffer_recv(ep, buffer, seed);
		ft_barrier();
		ft_expect(&ep->rx, .context = buffer, .len = buffer->len);
		buffer_verify(buffer, buffer->len, seed);
	}
}

void buffer_hold_copy(struct ft_ep *ep, struct buffer *buffer)
{
	struct standin *standin = device_standin();

	standin->holds_copies = true;
	if (ft_rank == 0)
		buffer_fill(buffer, buffer->len, 1);
	else
		buffer_recv(ep, buffer, 1);
	ft_barrier();
	if (ft_rank == 0)
		buffer_send(ep, buffer, 1, 1);
	while (ft_rank == 1 && !standin->pending)
		ft_progress();
	ft_barrier();
}
