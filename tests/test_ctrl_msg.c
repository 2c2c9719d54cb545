/* SPDX-License-Identifier: BSD-2-Clause */
/* Control messages by themselves, and between an endpoint and a mock of a peer.
 */
#include <poll.h>
#include <stdio.h>
#include <string.h>

#include "base/fd.h"
#include "plugin.h"
#include "rig.h"
#include "shm/setup/ctrl_msg.h"

#define OTHER_VERSION (SMR_LAYOUT_VERSION + 41)

static struct smr_ctrl_msg ctrl_msg;
static struct rig endpoint;

static void setup(void)
{
	plugin_setup();
	ctrl_msg = (struct smr_ctrl_msg){.magic = SMR_CTRL_MSG_MAGIC,
					 .version = SMR_LAYOUT_VERSION,
					 .from.channel_id = 1};
	smr_name_generate(&ctrl_msg.from.name);
	ctrl_msg.alias = ctrl_msg.from.name;
	rig_open(&endpoint);
}

static void teardown(void)
{
	rig_close(&endpoint);
	plugin_teardown();
}

TestSuite(ctrl_msg, .init = setup, .fini = teardown);

static void await_readable(int fd)
{
	cr_assert_eq(poll(&(struct pollfd){fd, POLLIN, 0}, 1, -1), 1);
}

static struct smr_ctrl_msg on_message(int fd, size_t fd_count)
{
	struct smr_ctrl_msg received;
	struct smr_fds fds;

	await_readable(fd);
	cr_assert_eq(smr_socket_receive(fd, &received, sizeof(received), &fds),
		     sizeof(received));
	cr_expect_eq(fds.count, fd_count);
	smr_fds_close(&fds);
	return received;
}

/* Calls the endpoint, and gives the errno with which it refuses. */
static uint32_t refusal_of(size_t len, struct smr_fds fds)
{
	int fd = smr_socket_connect(&endpoint.ctx->listener.address,
				    SOCK_SEQPACKET);
	struct smr_ctrl_msg answer;

	cr_assert_eq(smr_socket_send(fd, &ctrl_msg, len, &fds), 0);
	answer = on_message(fd, 0);
	smr_fd_close(fd);
	cr_expect_eq(answer.version, SMR_LAYOUT_VERSION);
	return answer.refusal;
}

/* The service thread logs under its lock. */
static bool logged_both_versions(void)
{
	char text[64];
	bool logged;

	snprintf(text, sizeof(text), "layout version %u, as ours is %u",
		 OTHER_VERSION, SMR_LAYOUT_VERSION);
	smr_service_lock();
	logged = plugin_logged(text);
	smr_service_unlock();
	return logged;
}

Test(ctrl_msg, only_the_exact_length_is_accepted)
{
	for (size_t len = 0; len <= sizeof(ctrl_msg) + 1; len++)
		cr_assert_eq(smr_ctrl_msg_check(&ctrl_msg, len),
			     len == sizeof(ctrl_msg) ? 0 : -EPROTO);
}

Test(ctrl_msg, each_damaged_field_is_refused)
{
	struct smr_ctrl_msg bad[6];

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		bad[i] = ctrl_msg;
	bad[0].magic++;
	bad[1].ctrl_op = SMR_CTRL_OP_COUNT;
	bad[2].refusal = UINT32_MAX;
	memset(bad[3].from.name.text, 'x', SMR_NAME_SIZE);
	bad[4].alias.text[SMR_NAME_PREFIX_LEN] = '\033';
	bad[5].from.name = (struct smr_name){SMR_NAME_PREFIX "a\0hidden"};
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		cr_expect_eq(smr_ctrl_msg_check(&bad[i], sizeof(bad[i])),
			     -EPROTO, "case %zu", i);
}

Test(ctrl_msg, a_caller_with_another_layout_is_told_ours)
{
	ctrl_msg.version = OTHER_VERSION;
	cr_expect_eq(refusal_of(offsetof(struct smr_ctrl_msg, ctrl_op),
				(struct smr_fds){0}),
		     EPROTONOSUPPORT);
	cr_expect(logged_both_versions());
}

Test(ctrl_msg, a_send_to_another_layout_fails_with_both_versions)
{
	fi_addr_t addr = rig_insert(&endpoint, &ctrl_msg.from.name);
	struct smr_socket_address address;
	int listener, fd;
	ssize_t ret;

	smr_address_of_name(&address, &ctrl_msg.from.name);
	listener = smr_socket_bind(&address, SOCK_SEQPACKET);
	cr_assert_eq(fi_inject(endpoint.ep, NULL, 0, addr), -FI_EAGAIN);
	await_readable(listener);
	fd = SMR_FD_OPEN(accept(listener, NULL, NULL));
	cr_expect_eq(on_message(fd, 2).version, SMR_LAYOUT_VERSION);
	ctrl_msg.version = OTHER_VERSION;
	cr_assert_eq(smr_socket_send(fd, &ctrl_msg, sizeof(ctrl_msg),
				     &(struct smr_fds){0}),
		     0);
	while ((ret = fi_inject(endpoint.ep, NULL, 0, addr)) == -FI_EAGAIN)
		;
	cr_expect_eq(ret, -EPROTONOSUPPORT);
	cr_expect(logged_both_versions());
	smr_fd_close(fd);
	smr_socket_unbind(&address, listener);
}

Test(ctrl_msg, a_caller_without_a_region_is_refused_and_leaves_no_link)
{
	int small = smr_memfd_create("small", 4096);

	cr_expect_eq(refusal_of(sizeof(ctrl_msg), (struct smr_fds){0}), EPROTO);
	cr_expect_eq(refusal_of(sizeof(ctrl_msg),
				(struct smr_fds){{small, small}, 2}),
		     EPROTO);
	smr_service_lock();
	cr_expect(dlist_empty(&endpoint.shm->ep.links));
	smr_service_unlock();
	smr_fd_close(small);
}

Test(ctrl_msg, a_call_meant_for_another_incarnation_is_refused)
{
	ctrl_msg.ctrl_op = SMR_CTRL_OP_KEYS;
	ctrl_msg.callee = ~endpoint.shm->ep.incarnation;
	cr_expect_eq(refusal_of(sizeof(ctrl_msg), (struct smr_fds){0}),
		     ECONNREFUSED);
}
