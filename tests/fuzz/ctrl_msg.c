/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The handshake: a mock calls an endpoint with a damaged control message and
 * any mix of descriptors. It gets a sound answer, and leaves nothing behind.
 */
#include "shm/setup/ctrl_msg.h"

#include <poll.h>

#include "base/fd.h"
#include "fuzz.h"
#include "shm/conn_mgr.h"

static struct rig endpoint;
static struct smr_region region;
static struct smr_liveness liveness;

static void open_once(void)
{
	if (endpoint.ep)
		return;
	rig_open(&endpoint);
	RIG_CHECK(!smr_region_create(&region));
	RIG_CHECK(!smr_region_add_channel(&region));
	RIG_CHECK(!smr_liveness_create(&liveness));
}

/* A byte of zero gives what a sound caller sends. */
static struct smr_fds choose_fds(uint8_t byte)
{
	const int fds[] = {region.fd, liveness.fd, endpoint.shm->ep.wake_fd};

	return (struct smr_fds){
		{fds[byte % 3], fds[(byte / 3 + 1) % 3], fds[byte / 36 % 3]},
		(byte / 9 + 2) % (SMR_SOCKET_FDS + 1)};
}

static void call(const void *message, size_t len, struct smr_fds fds)
{
	int fd = smr_socket_connect(&endpoint.ctx->listener.address,
				    SOCK_SEQPACKET);
	struct smr_ctrl_msg answer;
	ssize_t got;

	RIG_CHECK(!smr_socket_send(fd, message, len, &fds));
	while (poll(&(struct pollfd){fd, POLLIN, 0}, 1, -1) != 1)
		;
	got = smr_socket_receive(fd, &answer, sizeof(answer), &fds);
	RIG_CHECK(got > 0 && !smr_ctrl_msg_check(&answer, got));
	RIG_CHECK(!answer.refusal == !!fds.count);
	RIG_CHECK(answer.refusal ||
		  !smr_ctrl_msg_check(message, MIN(len, sizeof(answer))));
	smr_fds_close(&fds);
	smr_fd_close(fd);
}

/* Taking the news waits for the service thread to have finished the call. */
static void hang_up(void)
{
	smr_conn_mgr_accept(endpoint.shm);
	rig_progress(&endpoint);
	smr_rx_flags_store(smr_region_channel(&region, 0), SMR_RX_FLAG_CLOSED);
	rig_tick(&endpoint);
	RIG_CHECK(dlist_empty(&endpoint.shm->ep.links));
	RIG_CHECK(dlist_empty(&endpoint.ctx->map.unlinked));
	smr_rx_flags_store(smr_region_channel(&region, 0), 0);
}

void fuzz_one(struct fuzz_input *input)
{
	union {
		struct smr_ctrl_msg ctrl_msg;
		uint8_t bytes[2 * sizeof(struct smr_ctrl_msg)];
	} message = {.bytes = {0}};
	size_t len = (sizeof(message.ctrl_msg) + fuzz_number(input)) %
		     sizeof(message);
	uint8_t which_fds = fuzz_byte(input);
	int before;

	open_once();
	message.ctrl_msg = (struct smr_ctrl_msg){
		.magic = SMR_CTRL_MSG_MAGIC,
		.version = SMR_LAYOUT_VERSION,
		.from = {{SMR_NAME_PREFIX "mock"}, .channel_id = 1},
		.alias = {SMR_NAME_PREFIX "alias"},
	};
	fuzz_damage(input, message.bytes, sizeof(message.ctrl_msg));
	atomic_store_explicit(&smr_region_channel(&region, 0)->channel_id,
			      message.ctrl_msg.from.channel_id,
			      memory_order_relaxed);
	before = fuzz_count_fds();
	call(&message, len, choose_fds(which_fds));
	hang_up();
	RIG_CHECK(fuzz_count_fds() == before);
}
