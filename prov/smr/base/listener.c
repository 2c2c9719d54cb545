/* SPDX-License-Identifier: BSD-2-Clause */
#include "base/listener.h"

#include <errno.h>
#include <poll.h>

#include "base/fd.h"
#include "base/log.h"
#include "base/settings.h"

void smr_listener_init(struct smr_listener *listener,
		       const struct smr_name *name)
{
	*listener = (struct smr_listener){.watch.fd = -1, .name = *name};
}

int smr_listener_claim(struct smr_listener *listener,
		       const struct smr_name *name)
{
	struct smr_socket_address address;
	int fd;

	if (listener->watch.fd >= 0 && smr_name_equal(name, &listener->name))
		return 0;
	smr_address_of_name(&address, name);
	fd = smr_socket_bind(&address, SOCK_SEQPACKET);
	if (fd == -EADDRINUSE)
		SMR_WARN(EP_CTRL,
			 "%s is in use; close its endpoint, choose another "
			 "name, or set a private FI_SMR_DIR\n",
			 name->text);
	else if (fd < 0)
		SMR_WARN(EP_CTRL, "cannot open %s: %s\n", name->text,
			 smr_explain(fd));
	if (fd < 0)
		return fd;
	smr_listener_close(listener);
	listener->watch.fd = fd;
	listener->address = address;
	listener->name = *name;
	return 0;
}

void smr_listener_close(struct smr_listener *listener)
{
	smr_socket_unbind(&listener->address, listener->watch.fd);
	listener->watch.fd = -1;
}

void smr_watch_close(struct smr_watch *watch)
{
	if (watch->fd < 0)
		return;
	smr_service_unwatch(watch);
	smr_fd_close(watch->fd);
	watch->fd = -1;
}

/* After a failure the file is still missing, so the next tick tries again. */
void smr_watch_rebind(struct smr_watch *watch,
		      const struct smr_socket_address *address, int type)
{
	int fd = smr_socket_try_bind(address, type);

	if (fd < 0)
		return;
	smr_watch_close(watch);
	watch->fd = fd;
	if (smr_service_watch(watch)) {
		smr_socket_unbind(address, fd);
		watch->fd = -1;
	}
}

static bool has_caller(const struct smr_watch *listener)
{
	struct pollfd query = {.fd = listener->fd, .events = POLLIN};

	return poll(&query, 1, 0) > 0;
}

void smr_listener_repair(struct smr_listener *listener)
{
	if (smr_settings.dir && smr_socket_is_deleted(&listener->address) &&
	    !has_caller(&listener->watch))
		smr_watch_rebind(&listener->watch, &listener->address,
				 SOCK_SEQPACKET);
}
