/* SPDX-License-Identifier: BSD-2-Clause */
#include "peer/line.h"

#include <errno.h>
#include <string.h>

#include "base/fd.h"
#include "base/log.h"
#include "peer/socket.h"
#include "region/layout.h"

static bool is_note(const struct smr_note *note, ssize_t len)
{
	if (len < (ssize_t) offsetof(struct smr_note, kind) ||
	    note->magic != SMR_NOTE_MAGIC)
		return false;
	if (note->version != SMR_LAYOUT_VERSION) {
		SMR_WARN(EP_CTRL,
			 "refusing a connection with layout version %u; run "
			 "the same smr release in both processes\n",
			 note->version);
		return false;
	}
	return len == sizeof(*note) && note->data_len <= SMR_CM_DATA_MAX &&
	       smr_name_is_valid(&note->station) &&
	       smr_name_is_valid(&note->addr.name);
}

static ssize_t receive(struct smr_line *line, struct smr_note *note)
{
	struct smr_fds fds;
	ssize_t len =
		smr_socket_receive(line->watch.fd, note, sizeof(*note), &fds);

	smr_fds_close(&fds);
	return len;
}

static void hear(struct smr_watch *watch)
{
	struct smr_line *line = owner_of(watch, struct smr_line, watch);
	struct smr_note note;
	ssize_t len = receive(line, &note);

	if (len == -EAGAIN)
		return;
	if (is_note(&note, len)) {
		line->heard(line, &note);
	} else {
		smr_line_ignore(line);
		line->heard(line, NULL);
	}
}

int smr_line_listen(struct smr_line *line)
{
	int err = smr_socket_identify(line->watch.fd);

	if (err < 0)
		return err;
	line->watch.ready = hear;
	err = smr_service_watch(&line->watch);
	line->listening = !err;
	return err;
}

void smr_line_ignore(struct smr_line *line)
{
	if (line->listening)
		smr_service_unwatch(&line->watch);
	line->listening = false;
}

int smr_line_say(struct smr_line *line, struct smr_note *note, const void *data,
		 size_t len)
{
	note->magic = SMR_NOTE_MAGIC;
	note->version = SMR_LAYOUT_VERSION;
	note->data_len = len;
	if (len)
		memcpy(note->data, data, len);
	return smr_socket_send(line->watch.fd, note, sizeof(*note),
			       &(struct smr_fds){0});
}

void smr_line_finish(struct smr_line *line)
{
	shutdown(smr_fd_own(line->watch.fd), SHUT_WR);
}

void smr_line_close(struct smr_line *line)
{
	smr_line_ignore(line);
	smr_fd_close(line->watch.fd);
	line->watch.fd = -1;
}
