/* SPDX-License-Identifier: BSD-2-Clause */
#include "api/handle.h"

#include <inttypes.h>
#include <limits.h>

#include "api/alias.h"
#include "api/compat.h"
#include "api/detour.h"
#include "api/ep.h"
#include "api/nosys.h"
#include "base/log.h"
#include "base/settings.h"
#include "proto/mpich.h"
#include "proto/send.h"
#include "proto/trigger.h"

#define TX_DEFAULT_FLAGS \
	(FI_COMPLETION | FI_INJECT | FI_TRIGGER | SMR_COMPLETION_LEVELS)
#define RX_DEFAULT_FLAGS (FI_COMPLETION | FI_MULTI_RECV | FI_TRIGGER)

/* A level at which a message must wait for the receiver's answer. */
#define AWAITED_LEVELS (FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE)

static ssize_t handle_cancel(struct fid *fid, void *context)
{
	struct smr_port *port = smr_handle_at(fid)->port;
	struct smr_guard *held = smr_lock(port->guard);

	if (port->state == SMR_PORT_OPEN && !smr_trigger_cancel(port, context))
		smr_recv_cancel(port, context);
	smr_unlock(held);
	if (port->config.serves_mpich && port->state == SMR_PORT_OPEN)
		smr_mpich_finish_receive(port, context);
	return 0;
}

static SMR_WITH_SPARE(fi_ops_ep) handle_ops = {
	.ops = {.size = sizeof(struct fi_ops_ep),
		.cancel = handle_cancel,
		.getopt = smr_ep_getopt,
		.setopt = smr_ep_setopt,
		SMR_NO_EP_CONTEXTS},
	.spare = smr_no_spare,
};

void smr_handle_init(struct smr_handle *handle, struct smr_port *port,
		     uint64_t directions, const struct fi_info *info)
{
	handle->fid.ops = &handle_ops.ops;
	handle->port = port;
	handle->directions = directions;
	handle->tx.op_flags = info->tx_attr ? info->tx_attr->op_flags : 0;
	handle->rx.op_flags = info->rx_attr ? info->rx_attr->op_flags : 0;
	dlist_init(&handle->aliases);
}

/* Turns off the quick paths of what the detour would refuse or put off. */
static void configure_detours(struct smr_handle *handle)
{
	uint64_t served = handle->dormant ? 0 : handle->directions;
	enum fi_ep_type type = handle->ep ? handle->ep->type : FI_EP_RDM;

	handle->detours = (FI_TRANSMIT | FI_RECV) & ~served;
	if (type != FI_EP_RDM)
		handle->detours = FI_TRANSMIT | FI_RECV;
	if (type == FI_EP_MSG)
		smr_detour_pin_calls(handle);
	if (!(served & FI_TRANSMIT))
		handle->quick_inject_limit = handle->quick_send_limit = 0;
	if (handle->tx.op_flags & FI_TRIGGER)
		handle->quick_send_limit = 0;
	if (!(served & FI_RECV))
		handle->quick_recvs = false;
}

void smr_handle_configure(struct smr_handle *handle)
{
	const struct smr_port *port = handle->port;
	size_t limit = MIN(SMR_SLOT_BODY, smr_settings.inline_size) + 1;
	uint64_t tx = smr_default_flags(&handle->tx);
	bool counted = port->counters[SMR_TALLY_SEND];

	handle->fid.msg = &smr_msg_ops[!!port->guard];
	handle->fid.tagged = &smr_tagged_ops[!!port->guard];
	handle->fid.rma = &smr_rma_ops;
	handle->fid.atomic = &smr_atomic_ops;
	handle->fid.collective = &smr_no_collective_ops;

	/* Only a counter can show at which level an inject completes. */
	handle->inject_flags = FI_INJECT | (counted ? tx & AWAITED_LEVELS : 0);
	handle->quick_inject_limit = counted ? 0 : limit;
	handle->quick_send_limit =
		!counted && port->tx_cq &&
				(tx & (FI_COMPLETION | AWAITED_LEVELS)) ==
					FI_COMPLETION ?
			limit :
			0;
	handle->quick_recvs = smr_default_flags(&handle->rx) == FI_COMPLETION;
	configure_detours(handle);
}

static int control_flags(struct smr_handle *handle, int command,
			 uint64_t *flags)
{
	uint64_t side = *flags & (FI_TRANSMIT | FI_RECV);
	bool transmit = side == FI_TRANSMIT;
	struct smr_direction *direction = transmit ? &handle->tx : &handle->rx;

	if (!transmit && side != FI_RECV) {
		SMR_WARN(EP_CTRL,
			 "name exactly one of FI_TRANSMIT and FI_RECV\n");
		return -FI_EINVAL;
	}
	if (command == FI_GETOPSFLAG) {
		*flags = direction->op_flags;
		return 0;
	}
	if (*flags &
	    ~(side | (transmit ? TX_DEFAULT_FLAGS : RX_DEFAULT_FLAGS))) {
		SMR_WARN(EP_CTRL,
			 "%#" PRIx64 " has flags that cannot be defaults\n",
			 *flags);
		return -FI_EBADFLAGS;
	}
	direction->op_flags = *flags & ~side;
	smr_handle_configure(handle);
	return 0;
}

int smr_handle_control(struct smr_handle *handle, int command, void *arg)
{
	switch (command) {
	case FI_GETOPSFLAG:
	case FI_SETOPSFLAG:
		return control_flags(handle, command, arg);
	case FI_ALIAS:
		return smr_alias_open(handle, arg);
	default:
		return -FI_ENOSYS;
	}
}

int smr_vector_init(struct iov_list *list, const struct iovec *iov,
		    size_t count)
{
	if ((iov || !count) && iov_list_init(list, iov, count) &&
	    list->len <= SSIZE_MAX)
		return 0;
	SMR_WARN(EP_DATA,
		 "a vector has at most %d buffers and SSIZE_MAX bytes; split "
		 "the operation\n",
		 SMR_IOV_LIMIT);
	return -FI_EINVAL;
}

static ssize_t refuse_flags(uint64_t flags)
{
	SMR_WARN(EP_DATA, "flags %#" PRIx64 " are not supported on this call\n",
		 flags);
	return -FI_EBADFLAGS;
}

ssize_t smr_handle_send(struct smr_handle *handle, struct smr_request *request)
{
	uint64_t refused =
		(smr_request_is_access(request) ? 0 : FI_COMMIT_COMPLETE) |
		FI_MULTICAST;
	struct smr_port *port = handle->port;
	size_t most = request->flags & FI_INJECT && request->op < SMR_OP_READ ?
			      port->config.inject_size :
			      SSIZE_MAX;
	struct smr_guard *held;
	int err;

	if (unlikely(request->flags & refused))
		return refuse_flags(request->flags & refused);
	if (unlikely(request->len > most)) {
		SMR_WARN(EP_DATA,
			 "%zu bytes exceed this call's limit of %zu; send more "
			 "than the inject size without injecting\n",
			 request->len, most);
		return -FI_EMSGSIZE;
	}
	if (unlikely(request->flags & FI_TRIGGER ||
		     handle->detours & FI_TRANSMIT))
		return smr_detour_send(handle, request);
	held = smr_lock(port->guard);
	err = smr_send(port, request);
	smr_unlock(held);
	return err;
}

static uint64_t bad_recv_flags(const struct smr_recv_request *request)
{
	uint64_t probe = request->flags & (FI_PEEK | FI_CLAIM | FI_DISCARD);

	if (probe == FI_DISCARD || probe == (FI_PEEK | FI_CLAIM | FI_DISCARD))
		return probe;
	if (request->flags & FI_MULTI_RECV &&
	    (probe || request->buffer.count != 1))
		return FI_MULTI_RECV;
	return 0;
}

ssize_t smr_handle_recv(struct smr_handle *handle,
			const struct smr_recv_request *request)
{
	struct smr_guard *held;
	int err;

	if (unlikely(bad_recv_flags(request)))
		return refuse_flags(bad_recv_flags(request));
	if (unlikely(request->flags & FI_TRIGGER || handle->detours & FI_RECV))
		return smr_detour_recv(handle, request);
	held = smr_lock(handle->port->guard);
	err = smr_recv_post(handle->port, request);
	smr_unlock(held);
	return err;
}
