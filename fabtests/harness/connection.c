/* SPDX-License-Identifier: BSD-2-Clause */
#include "connection.h"

#include <string.h>

int ft_listener_open(struct ft_listener *listener, struct ft_options options)
{
	struct fi_eq_attr attr = {.wait_obj = FI_WAIT_FD};
	size_t len = sizeof(listener->name);
	struct fi_info *hints, *info;
	int ret = 0;

	options.type = FI_EP_MSG;
	hints = ft_hints(&options);
	FT_OK(fi_getinfo(FT_API, NULL, NULL, 0, hints, &info));
	FT_OK(fi_fabric(info->fabric_attr, &listener->fabric, NULL));
	FT_OK(fi_eq_open(listener->fabric, &attr, &listener->eq, NULL));
	FT_OK(fi_passive_ep(listener->fabric, info, &listener->pep, NULL));
	fi_freeinfo(hints);
	fi_freeinfo(info);
	if (options.name)
		ret = fi_setname(&listener->pep->fid, (void *) options.name,
				 FT_NAME_SIZE);
	if (ret) {
		ft_listener_close(listener);
		return ret;
	}
	FT_OK(fi_pep_bind(listener->pep, &listener->eq->fid, 0));
	FT_OK(fi_listen(listener->pep));
	FT_OK(fi_getname(&listener->pep->fid, listener->name, &len));
	return 0;
}

void ft_listener_close(struct ft_listener *listener)
{
	FT_OK(fi_close(&listener->pep->fid));
	FT_OK(fi_close(&listener->eq->fid));
	FT_OK(fi_close(&listener->fabric->fid));
}

static void take_error(struct fid_eq *eq, struct ft_event *event)
{
	struct fi_eq_err_entry entry = {.err_data = event->data,
					.err_data_size = sizeof(event->data)};

	FT_EQ(fi_eq_readerr(eq, &entry, 0), sizeof(entry));
	event->err = entry.err;
	event->fid = entry.fid;
	event->len = entry.err_data_size;
}

bool ft_event_take(struct fid_eq *eq, struct ft_event *event, int timeout)
{
	char bytes[sizeof(struct fi_eq_cm_entry) + FT_CM_DATA_MAX];
	struct fi_eq_cm_entry entry;
	ssize_t len;

	*event = (struct ft_event){0};
	len = fi_eq_sread(eq, &event->type, bytes, sizeof(bytes), timeout, 0);
	if (len == -FI_EAGAIN)
		return false;
	if (len == -FI_EAVAIL) {
		take_error(eq, event);
		return true;
	}
	FT_CHECK(len >= (ssize_t) sizeof(entry));
	memcpy(&entry, bytes, sizeof(entry));
	event->fid = entry.fid;
	event->info = entry.info;
	event->len = len - sizeof(entry);
	memcpy(event->data, bytes + sizeof(entry), event->len);
	return true;
}

struct ft_event ft_event_await(struct fid_eq *eq, uint32_t type, int err)
{
	struct ft_event event;

	while (!ft_event_take(eq, &event, -1))
		;
	ft_check_return(-event.err, -err, "the event");
	ft_check_equal(event.type, type, "the event's type");
	return event;
}
