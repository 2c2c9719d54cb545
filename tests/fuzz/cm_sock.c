/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The CM socket of a connection: a mock sends a damaged note, with or without
 * descriptors, as a request or as the answer to one. Only a sound note becomes
 * an event, which has its data, and nothing is left behind.
 */
#include "api/cm_sock.h"

#include <poll.h>
#include <rdma/fi_cm.h>
#include <string.h>

#include "base/fd.h"
#include "base/socket.h"
#include "fuzz.h"
#include "shm/wire/layout.h"

struct message {
	union {
		struct smr_cm_msg msg;
		uint8_t bytes[2 * sizeof(struct smr_cm_msg)];
	};
	size_t len;
	struct smr_fds fds;
};

static const struct smr_name mock_name = {SMR_NAME_PREFIX "mock"};

static struct rig home;
static struct fid_eq *eq;
static struct fid_pep *pep;
static struct smr_socket_address export_sock;
static int eq_fd, mock_listener;

static void open_once(void)
{
	struct fi_eq_attr attr = {.wait_obj = FI_WAIT_FD};
	struct smr_socket_address address;
	struct smr_name name;

	if (pep)
		return;
	rig_open(&home);
	home.info->ep_attr->type = FI_EP_MSG;
	RIG_CHECK(!fi_eq_open(home.fabric, &attr, &eq, NULL));
	RIG_CHECK(!fi_control(&eq->fid, FI_GETWAIT, &eq_fd));
	RIG_CHECK(!fi_passive_ep(home.fabric, home.info, &pep, NULL));
	RIG_CHECK(!fi_pep_bind(pep, &eq->fid, 0));
	RIG_CHECK(!fi_listen(pep));
	RIG_CHECK(!fi_getname(&pep->fid, &name, &(size_t){sizeof(name)}));
	smr_address_of_name(&export_sock, &name);
	smr_address_of_name(&address, &mock_name);
	mock_listener = smr_socket_bind(&address, SOCK_SEQPACKET);
	RIG_CHECK(mock_listener >= 0);
}

static bool is_sound(const struct message *message, enum smr_cm_msg_kind kind)
{
	const struct smr_cm_msg *msg = &message->msg;

	return message->len >= sizeof(*msg) && msg->magic == SMR_CM_MSG_MAGIC &&
	       msg->version == SMR_LAYOUT_VERSION && msg->kind == kind &&
	       msg->data_len <= SMR_CM_DATA_MAX &&
	       smr_name_is_valid(&msg->shm) &&
	       smr_name_is_valid(&msg->addr.name);
}

/* Until an event is queued, or fd has something to read. */
static void await(int fd)
{
	struct pollfd ready[] = {{eq_fd, POLLIN, 0}, {fd, POLLIN, 0}};

	while (poll(ready, ARRAY_SIZE(ready), -1) < 1)
		;
}

static struct fi_info *expect_event(uint32_t type, const void *data, size_t len)
{
	uint8_t bytes[sizeof(struct fi_eq_cm_entry) + SMR_CM_DATA_MAX + 1];
	struct fi_eq_cm_entry entry;
	uint32_t got;

	RIG_CHECK(fi_eq_read(eq, &got, bytes, sizeof(bytes), 0) ==
		  (ssize_t) (sizeof(entry) + len));
	RIG_CHECK(got == type && !memcmp(bytes + sizeof(entry), data, len));
	memcpy(&entry, bytes, sizeof(entry));
	return entry.info;
}

static void request(const struct message *message)
{
	const struct smr_cm_msg *msg = &message->msg;
	int fd = smr_socket_connect(&export_sock, SOCK_SEQPACKET);
	struct fi_info *info;

	RIG_CHECK(!smr_socket_send(fd, msg, message->len, &message->fds));
	await(fd);
	if (is_sound(message, SMR_CM_MSG_REQUEST)) {
		info = expect_event(FI_CONNREQ, msg->data, msg->data_len);
		RIG_CHECK(smr_name_equal(info->dest_addr, &msg->addr.name));
		RIG_CHECK(!fi_reject(pep, info->handle, NULL, 0));
		fi_freeinfo(info);
	}
	smr_fd_close(fd);
}

static void expect_refusal(const struct message *message)
{
	const struct smr_cm_msg *msg = &message->msg;
	struct fi_eq_err_entry error = {0};

	RIG_CHECK(fi_eq_readerr(eq, &error, 0) == sizeof(error));
	RIG_CHECK(error.err == FI_ECONNREFUSED);
	if (is_sound(message, SMR_CM_MSG_REJECT))
		RIG_CHECK(error.err_data_size == msg->data_len);
	RIG_CHECK(error.err_data_size <= SMR_CM_DATA_MAX);
	RIG_CHECK(!error.err_data_size ||
		  !memcmp(error.err_data, msg->data, error.err_data_size));
}

static void answer(const struct message *message)
{
	const struct smr_cm_msg *msg = &message->msg;
	struct fid_ep *ep;
	int fd;

	RIG_CHECK(!fi_endpoint(home.domain, home.info, &ep, NULL));
	RIG_CHECK(!fi_ep_bind(ep, &eq->fid, 0));
	RIG_CHECK(!fi_ep_bind(ep, &home.cq->fid, FI_TRANSMIT | FI_RECV));
	RIG_CHECK(!fi_connect(ep, &mock_name, NULL, 0));
	fd = smr_socket_accept(mock_listener);
	RIG_CHECK(!smr_socket_send(fd, msg, message->len, &message->fds));
	await(-1);
	smr_fd_close(fd);
	if (is_sound(message, SMR_CM_MSG_ACCEPT)) {
		expect_event(FI_CONNECTED, msg->data, msg->data_len);
		await(-1);
		expect_event(FI_SHUTDOWN, "", 0);
	} else {
		expect_refusal(message);
	}
	RIG_CHECK(!fi_close(&ep->fid));
}

void fuzz_one(struct fuzz_input *input)
{
	uint8_t choice = fuzz_byte(input);
	struct message message = {.bytes = {0}};
	bool is_answer = choice % 8 == 7;
	int before;

	open_once();
	message.fds = (struct smr_fds){{eq_fd, mock_listener, eq_fd},
				       choice / 8 % (SMR_SOCKET_FDS + 1)};
	message.len = (sizeof(message.msg) + fuzz_number(input)) %
		      sizeof(message.bytes);
	message.msg = (struct smr_cm_msg){
		.magic = SMR_CM_MSG_MAGIC,
		.version = SMR_LAYOUT_VERSION,
		.kind = is_answer ? SMR_CM_MSG_ACCEPT + choice / 128 :
				    SMR_CM_MSG_REQUEST,
		.data_len = fuzz_number(input),
		.shm = mock_name,
		.addr.name = mock_name,
	};
	fuzz_damage(input, message.bytes, sizeof(message.msg));
	before = fuzz_count_fds();
	(is_answer ? answer : request)(&message);
	RIG_CHECK(fuzz_count_fds() == before);
	RIG_CHECK(fi_eq_read(eq, NULL, NULL, 0, 0) == -FI_EAGAIN);
}
