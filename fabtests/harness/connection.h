/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef FT_CONNECTION_H
#define FT_CONNECTION_H

/* Passive endpoints, and the events of connected ones. */
#include "endpoint.h"

#define FT_CM_DATA_MAX 256

struct ft_listener {
	struct fid_fabric *fabric;
	struct fid_eq *eq;
	struct fid_pep *pep;
	char name[FT_NAME_SIZE];
};

/* An event or, if err is set, an error. */
struct ft_event {
	uint32_t type;
	int err;
	struct fid *fid;
	struct fi_info *info; /* of FI_CONNREQ; the reader's to free */
	size_t len;
	char data[FT_CM_DATA_MAX];
};

/* Listens at options->name if that is set. Gives what fi_setname refuses. */
int ft_listener_open(struct ft_listener *listener, struct ft_options options);
void ft_listener_close(struct ft_listener *listener);

/* False if nothing comes within the timeout. Drives no progress. */
bool ft_event_take(struct fid_eq *eq, struct ft_event *event, int timeout);

/* These sleep until the next event, which must be this one. */
#define ft_await_event(eq, type) FT_AT(ft_event_await(eq, type, 0))
#define ft_await_failure(eq, err) FT_AT(ft_event_await(eq, 0, err))

struct ft_event ft_event_await(struct fid_eq *eq, uint32_t type, int err);

#endif
