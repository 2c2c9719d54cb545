/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Connected endpoints. Every worker listens, and now and then calls a seat,
 * sends the messages that its request announced, and hangs up. A connection
 * may end early only with one of its processes, and then it must end.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "harness/connection.h"
#include "worker.h"

#define ANSWERED_MAX 2
#define MESSAGES_MAX 8

/* The connection data. */
struct plan {
	int seat;
	unsigned incarnation;
	uint64_t seed;
	unsigned count;
	uint32_t lengths[MESSAGES_MAX];
};

struct line {
	struct ft_ep *ep; /* NULL while it is free */
	struct plan plan;
	char *buf;
	unsigned done; /* messages */
	bool connected, pending, ended;
};

static struct ft_listener listener;
static struct line placed, answered[ANSWERED_MAX];
static int callee;
static unsigned callee_phase; /* before the call */

static void name_door(char name[FT_NAME_SIZE], int seat)
{
	char label[16];

	snprintf(label, sizeof(label), "door%d", seat);
	ft_name(name, label);
}

/* A predecessor's child holds the name until it first runs. */
void connections_prepare(void)
{
	char name[FT_NAME_SIZE];
	int ret;

	name_door(name, self.seat);
	while ((ret = ft_listener_open(&listener,
				       (struct ft_options){.name = name})) ==
	       -FI_EADDRINUSE)
		ft_sleep_ms(1);
	FT_OK(ret);
}

static void line_open(struct line *line, struct fi_info *info)
{
	*line = (struct line){.buf = malloc(LONGEST)};
	FT_CHECK(line->buf);
	line->ep = ft_open(.type = FI_EP_MSG, .info = info, .sibling = self.ep);
}

static void line_close(struct line *line)
{
	if (!line->ep)
		return;
	ft_close(line->ep);
	free(line->buf);
	line->ep = NULL;
}

bool connection_place(int peer)
{
	struct plan *plan = &placed.plan;
	char name[FT_NAME_SIZE];

	if (placed.ep || peer % ft_hosts != self.seat % ft_hosts)
		return false;
	line_open(&placed, NULL);
	*plan = (struct plan){.seat = self.seat,
			      .incarnation = self.incarnation,
			      .seed = ft_random(&self.random),
			      .count = pick(MESSAGES_MAX + 1)};
	for (unsigned i = 0; i < plan->count; i++)
		plan->lengths[i] = pick_length();
	callee = peer;
	callee_phase = phase_of(peer);
	name_door(name, peer);
	FT_OK(fi_connect(placed.ep->fid, name, plan, sizeof(*plan)));
	return true;
}

static void lose_callee(const char *how)
{
	if (stayed_up(callee, callee_phase))
		FT_FAIL("the connection to seat %d ended: %s", callee, how);
	line_close(&placed);
}

static void send_next(struct line *line)
{
	size_t len = line->plan.lengths[line->done];
	ssize_t ret;

	ft_fill(line->buf, len, line->plan.seed + line->done);
	ret = fi_send(line->ep->fid, line->buf, len, NULL, 0, line);
	line->pending = !ret;
	if (ret && ret != -FI_EAGAIN)
		lose_callee(fi_strerror((int) -ret));
}

static bool tend_placed(struct line *line)
{
	struct ft_event event;
	struct ft_done done;

	if (ft_event_take(line->ep->eq, &event, 0)) {
		line->connected = event.type == FI_CONNECTED;
		if (event.err == FI_ECONNREFUSED && event.len)
			line_close(line);
		else if (!line->connected)
			lose_callee(fi_strerror(event.err));
	} else if (ft_poll(&line->ep->tx, &done)) {
		line->pending = false;
		line->done++;
		if (done.err)
			lose_callee(fi_strerror(done.err));
	} else if (!line->connected || line->pending) {
		return false;
	} else if (line->done < line->plan.count) {
		send_next(line);
		return line->pending;
	} else {
		if (pick(2))
			FT_OK(fi_shutdown(line->ep->fid, 0));
		line_close(line);
	}
	return true;
}

static void receive_next(struct line *line)
{
	if (line->done < line->plan.count)
		FT_OK(fi_recv(line->ep->fid, line->buf, LONGEST, NULL, 0,
			      line));
}

static void answer(const struct ft_event *request)
{
	struct line *line = answered;

	FT_EQ(request->type, FI_CONNREQ);
	FT_EQ(request->len, sizeof(line->plan));
	while (line < answered + ANSWERED_MAX && line->ep)
		line++;
	if (line == answered + ANSWERED_MAX) {
		FT_OK(fi_reject(listener.pep, request->info->handle, "busy",
				4));
		fi_freeinfo(request->info);
		return;
	}
	line_open(line, request->info);
	memcpy(&line->plan, request->data, sizeof(line->plan));
	receive_next(line);
	FT_OK(fi_accept(line->ep->fid, NULL, 0));
}

static bool caller_may_have_ended(const struct line *line)
{
	return may_have_ended(line->plan.seat, line->plan.incarnation);
}

static void take_message(struct line *line, const struct ft_done *done)
{
	if (done->err) {
		FT_EQ(done->err, FI_ECONNRESET);
		FT_CHECK(caller_may_have_ended(line));
		return;
	}
	FT_EQ(done->len, line->plan.lengths[line->done]);
	ft_verify(line->buf, done->len, line->plan.seed + line->done++);
	receive_next(line);
}

static bool tend_answered(struct line *line)
{
	bool whole = line->done == line->plan.count;
	struct ft_event event;
	struct ft_done done;

	if (ft_poll(&line->ep->rx, &done)) {
		take_message(line, &done);
	} else if (ft_event_take(line->ep->eq, &event, 0)) {
		FT_CHECK(!line->ended);
		FT_CHECK(!event.err || (event.err == FI_ECONNABORTED &&
					caller_may_have_ended(line)));
		line->ended = event.type != FI_CONNECTED;
	} else if (line->ended && (whole || caller_may_have_ended(line))) {
		ADD(ledger->tallies[whole ? CONNECTIONS : CUT_CONNECTIONS], 1);
		line_close(line);
	} else {
		return false;
	}
	return true;
}

bool connections_tend(void)
{
	bool moved = placed.ep && tend_placed(&placed);
	struct ft_event request;

	for (int i = 0; i < ANSWERED_MAX; i++)
		moved |= answered[i].ep && tend_answered(&answered[i]);
	if (!ft_event_take(listener.eq, &request, 0))
		return moved;
	answer(&request);
	return true;
}

int connections_count(void)
{
	int count = !!placed.ep;

	for (int i = 0; i < ANSWERED_MAX; i++)
		count += !!answered[i].ep;
	return count;
}

void connections_close(void)
{
	line_close(&placed);
	for (int i = 0; i < ANSWERED_MAX; i++)
		line_close(&answered[i]);
	ft_listener_close(&listener);
}
