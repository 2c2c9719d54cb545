/* SPDX-License-Identifier: BSD-2-Clause */
#include "api/wait.h"

#include "base/log.h"

int smr_wait_open(struct smr_waiter *waiter, enum fi_wait_obj kind)
{
	int fd;

	switch (kind) {
	case FI_WAIT_NONE:
	case FI_WAIT_UNSPEC:
	case FI_WAIT_YIELD:
		return 0;
	case FI_WAIT_FD:
		fd = smr_waiter_fd(waiter, SMR_SLEEPER_OUTSIDE);
		return MIN(fd, 0);
	default:
		SMR_WARN(CQ,
			 "wait object %d is not supported; use FI_WAIT_FD or "
			 "FI_WAIT_UNSPEC\n",
			 kind);
		return -FI_ENOSYS;
	}
}

int smr_wait_control(struct smr_waiter *waiter, enum fi_wait_obj kind,
		     int command, void *arg)
{
	int fd;

	if (command == FI_GETWAITOBJ) {
		*(enum fi_wait_obj *) arg =
			kind == FI_WAIT_UNSPEC ? FI_WAIT_FD : kind;
		return 0;
	}
	if (command != FI_GETWAIT)
		return -FI_ENOSYS;
	if (kind != FI_WAIT_FD && kind != FI_WAIT_UNSPEC)
		return -FI_ENODATA;
	fd = smr_waiter_fd(waiter, SMR_SLEEPER_OUTSIDE);
	if (fd < 0)
		return fd;
	*(int *) arg = fd;
	return 0;
}

int smr_wait_check(enum fi_wait_obj kind)
{
	if (kind != FI_WAIT_NONE)
		return 0;
	SMR_WARN(CQ, "the object has no wait object; open it with "
		     "FI_WAIT_UNSPEC or FI_WAIT_FD\n");
	return -FI_EINVAL;
}
