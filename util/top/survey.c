/* SPDX-License-Identifier: BSD-2-Clause */
#include "top/survey.h"

#include <dirent.h>
#include <errno.h>
#include <math.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "cli.h"
#include "shm/setup/ctrl_msg.h"

/* As base/socket.c names them. An abstract one ends in the address. */
#define SOCKET_PREFIX "smr-e"
#define SOCKET_STEM_LEN (sizeof(SOCKET_PREFIX) - 1 + 16)
#define SOCKET_TABLE "/proc/net/unix"
#define SOCKET_LISTENS "00010000"

static void *resize(void *memory, size_t size)
{
	memory = realloc(memory, size);
	if (!memory)
		exit(cli_error("out of memory"));
	return memory;
}

static void hang_up(struct endpoint *endpoint)
{
	if (endpoint->fd >= 0)
		close(endpoint->fd);
	endpoint->fd = -1;
}

static void note_socket(struct survey *survey, const char *socket,
			const char *name)
{
	struct endpoint *endpoint;

	for (size_t i = 0; i < survey->count; i++) {
		if (!strcmp(survey->endpoints[i].socket, socket)) {
			survey->endpoints[i].is_listed = true;
			return;
		}
	}
	survey->endpoints = resize(survey->endpoints,
				   (survey->count + 1) * sizeof(*endpoint));
	endpoint = &survey->endpoints[survey->count++];
	*endpoint = (struct endpoint){.fd = -1, .is_listed = true};
	memcpy(endpoint->socket, socket,
	       strnlen(socket, sizeof(endpoint->socket) - 1));
	endpoint->report = resize(NULL, smr_report_size(0));
	*endpoint->report = (struct smr_report){.rank = -1};
	memcpy(endpoint->report->name.text, name,
	       strnlen(name, SMR_NAME_SIZE - 1));
}

static bool is_endpoint_socket(const char *file)
{
	return !strncmp(file, SOCKET_PREFIX, strlen(SOCKET_PREFIX)) &&
	       strlen(file) >= SOCKET_STEM_LEN;
}

static void find_abstract(struct survey *survey)
{
	FILE *table = fopen(SOCKET_TABLE, "re");
	char line[256], flags[16], socket[108];

	if (!table)
		exit(cli_error("cannot read " SOCKET_TABLE ": %s; mount /proc, "
			       "or set FI_SMR_DIR here and in the job",
			       strerror(errno)));
	while (fgets(line, sizeof(line), table)) {
		if (sscanf(line, "%*s %*s %*s %15s %*s %*s %*s %107s", flags,
			   socket) == 2 &&
		    !strcmp(flags, SOCKET_LISTENS) && *socket == '@' &&
		    is_endpoint_socket(socket + 1))
			note_socket(survey, socket,
				    socket + 1 + SOCKET_STEM_LEN);
	}
	fclose(table);
}

static void find_files(struct survey *survey)
{
	char socket[sizeof(survey->endpoints->socket)];
	DIR *dir = opendir(survey->dir);
	const struct dirent *file;

	if (!dir)
		exit(cli_error("cannot read FI_SMR_DIR=%s: %s; set it as the "
			       "job does, or unset it",
			       survey->dir, strerror(errno)));
	while ((file = readdir(dir))) {
		if (is_endpoint_socket(file->d_name) &&
		    snprintf(socket, sizeof(socket), "%s/%s", survey->dir,
			     file->d_name) < (int) sizeof(socket))
			note_socket(survey, socket, file->d_name);
	}
	closedir(dir);
}

static void forget_unlisted(struct survey *survey)
{
	for (size_t i = survey->count; i--;) {
		struct endpoint *endpoint = &survey->endpoints[i];

		if (!endpoint->is_listed) {
			hang_up(endpoint);
			free(endpoint->report);
			free(endpoint->earlier);
			*endpoint = survey->endpoints[--survey->count];
		}
		endpoint->is_listed = false;
	}
}

static enum endpoint_state call(struct endpoint *endpoint, bool is_abstract)
{
	static const struct smr_ctrl_msg request = {
		.magic = SMR_CTRL_MSG_MAGIC,
		.version = SMR_LAYOUT_VERSION,
		.ctrl_op = SMR_CTRL_OP_REPORT,
		.from.name = {SMR_NAME_PREFIX "top"},
		.alias = {SMR_NAME_PREFIX "top"},
	};
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	size_t len = strlen(endpoint->socket);
	struct ucred owner;
	socklen_t size = sizeof(owner);

	memcpy(address.sun_path, endpoint->socket, len);
	if (is_abstract)
		address.sun_path[0] = '\0';
	if (connect(endpoint->fd, (struct sockaddr *) &address,
		    offsetof(struct sockaddr_un, sun_path) + len) ||
	    getsockopt(endpoint->fd, SOL_SOCKET, SO_PEERCRED, &owner, &size))
		return ENDPOINT_HIDDEN;
	endpoint->is_foreign = owner.uid != geteuid();
	endpoint->pid = owner.pid;
	if (endpoint->is_foreign)
		return ENDPOINT_HIDDEN;
	/* If it has hung up, hear() finds out why. */
	send(endpoint->fd, &request, sizeof(request), MSG_NOSIGNAL);
	return ENDPOINT_SILENT;
}

static void ask(const struct survey *survey, struct endpoint *endpoint)
{
	for (size_t i = 0; i < SMR_FIGURE_COUNT; i++)
		endpoint->rates[i] = NAN;
	/* More calls would only fill a stopped process's backlog. */
	if (endpoint->is_foreign ||
	    (endpoint->fd >= 0 && endpoint->state == ENDPOINT_SILENT))
		return;
	hang_up(endpoint);
	endpoint->fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0);
	if (endpoint->fd < 0)
		exit(cli_error("cannot open a socket for each of %zu "
			       "endpoints: %s; raise ulimit -n",
			       survey->count, strerror(errno)));
	endpoint->state = call(endpoint, !survey->dir);
	if (endpoint->state == ENDPOINT_HIDDEN)
		hang_up(endpoint);
}

static bool report_accept(struct smr_report *report, size_t len)
{
	if (len < sizeof(*report) || report->magic != SMR_REPORT_MAGIC ||
	    report->item_count > SMR_REPORT_ITEMS ||
	    len != smr_report_size(report->item_count))
		return false;
	report->name.text[SMR_NAME_SIZE - 1] = '\0';
	report->program[sizeof(report->program) - 1] = '\0';
	for (size_t i = 0; i < report->item_count; i++) {
		struct smr_item *item = &report->items[i];

		if (item->kind >= SMR_ITEM_KINDS ||
		    item->state >= SMR_ITEM_STATES)
			return false;
		item->peer.text[SMR_NAME_SIZE - 1] = '\0';
	}
	return true;
}

static void measure(struct endpoint *endpoint, const struct smr_report *now)
{
	const struct smr_report *then = endpoint->earlier;

	if (then && then->incarnation == now->incarnation &&
	    then->time < now->time) {
		double seconds = (double) (now->time - then->time) / SMR_SEC;

		for (size_t i = SMR_FIGURE_SENT; i < SMR_FIGURE_COUNT; i++) {
			uint64_t least = MIN(then->figures[i], now->figures[i]);

			endpoint->rates[i] =
				(double) (now->figures[i] - least) / seconds;
		}
	}
	endpoint->earlier = resize(endpoint->earlier, sizeof(*now));
	*endpoint->earlier = *now;
}

static bool has_peers(const struct smr_report *report)
{
	return report->figures[SMR_FIGURE_PEERS] ||
	       report->figures[SMR_FIGURE_DEAD_PEERS];
}

static void hear(struct endpoint *endpoint)
{
	size_t room = smr_report_size(SMR_REPORT_ITEMS);
	struct smr_report *report = resize(NULL, room);
	ssize_t len = recv(endpoint->fd, report, room, 0);

	/* A refusal that left our request unread comes after the reset. */
	if (len < 0 && errno == ECONNRESET)
		len = recv(endpoint->fd, report, room, 0);
	if (len <= 0 || !report_accept(report, (size_t) len)) {
		endpoint->state =
			len <= 0 ? ENDPOINT_HIDDEN : ENDPOINT_UNREADABLE;
		free(report);
		hang_up(endpoint);
		return;
	}
	free(endpoint->report);
	endpoint->report = resize(report, (size_t) len);
	endpoint->state = has_peers(endpoint->report) ? ENDPOINT_NOT_POLLING :
							ENDPOINT_UNUSED;
	if (endpoint->report->is_full) {
		endpoint->state = ENDPOINT_POLLING;
		measure(endpoint, endpoint->report);
		hang_up(endpoint);
	}
}

static void hear_all(struct survey *survey, uint64_t deadline)
{
	struct pollfd *fds = resize(NULL, survey->count * sizeof(*fds));
	bool awaiting = true;

	while (awaiting && smr_now() < deadline) {
		awaiting = false;
		for (size_t i = 0; i < survey->count; i++) {
			fds[i] = (struct pollfd){.fd = survey->endpoints[i].fd,
						 .events = POLLIN};
			awaiting |= fds[i].fd >= 0;
		}
		if (awaiting)
			poll(fds, survey->count, smr_timeout(deadline));
		for (size_t i = 0; i < survey->count; i++) {
			if (fds[i].revents)
				hear(&survey->endpoints[i]);
		}
	}
	free(fds);
}

/* Those without a rank come last. */
static int compare(const void *left, const void *right)
{
	const struct endpoint *a = left, *b = right;

	if (a->report->rank != b->report->rank)
		return (uint32_t) a->report->rank < (uint32_t) b->report->rank ?
			       -1 :
			       1;
	if (a->pid != b->pid)
		return a->pid < b->pid ? -1 : 1;
	return strcmp(a->report->name.text, b->report->name.text);
}

void survey_take(struct survey *survey, int wait_ms)
{
	if (survey->dir)
		find_files(survey);
	else
		find_abstract(survey);
	forget_unlisted(survey);
	if (!survey->count)
		return;
	for (size_t i = 0; i < survey->count; i++)
		ask(survey, &survey->endpoints[i]);
	hear_all(survey, smr_deadline(wait_ms));
	qsort(survey->endpoints, survey->count, sizeof(struct endpoint),
	      compare);
}

void survey_free(struct survey *survey)
{
	forget_unlisted(survey);
	free(survey->endpoints);
}

int survey_rank_of(const struct survey *survey, const struct smr_name *name)
{
	for (size_t i = 0; i < survey->count; i++) {
		const struct smr_report *report = survey->endpoints[i].report;

		if (!strcmp(report->name.text, name->text))
			return report->rank;
	}
	return -1;
}
