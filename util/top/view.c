/* SPDX-License-Identifier: BSD-2-Clause */
#include "top/view.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "json.h"

const char *const view_endpoint_states[ENDPOINT_HIDDEN] = {
	[ENDPOINT_SILENT] = "no-answer",   [ENDPOINT_NOT_POLLING] = "no-poll",
	[ENDPOINT_UNUSED] = "unused",	   [ENDPOINT_POLLING] = "polling",
	[ENDPOINT_UNREADABLE] = "refused",
};

const char *const view_item_states[SMR_ITEM_STATES] = {
	[SMR_ITEM_POSTED] = "posted",
	[SMR_ITEM_HERE] = "here",
	[SMR_ITEM_WITH_SENDER] = "with-sender",
	[SMR_ITEM_CLAIMED] = "claimed",
	[SMR_ITEM_CONNECTED] = "connected",
	[SMR_ITEM_THROTTLED] = "throttled",
	[SMR_ITEM_ABSENT] = "absent",
	[SMR_ITEM_DEAD] = "dead",
};

const char *const view_figures[SMR_FIGURE_COUNT] = {
	[SMR_FIGURE_PEERS] = "peers",
	[SMR_FIGURE_DEAD_PEERS] = "dead_peers",
	[SMR_FIGURE_POSTED] = "posted",
	[SMR_FIGURE_UNEXPECTED] = "unexpected",
	[SMR_FIGURE_UNEXPECTED_BYTES] = "unexpected_bytes",
	[SMR_FIGURE_HELD_BYTES] = "held_bytes",
	[SMR_FIGURE_PENDING] = "pending",
	[SMR_FIGURE_SENT] = "sent",
	[SMR_FIGURE_SENT_BYTES] = "sent_bytes",
	[SMR_FIGURE_RECEIVED] = "received",
	[SMR_FIGURE_RECEIVED_BYTES] = "received_bytes",
	[SMR_FIGURE_ACCESSES] = "accesses",
	[SMR_FIGURE_SERVED] = "accesses_served",
	[SMR_FIGURE_INLINE] = "inline",
	[SMR_FIGURE_INJECT] = "inject",
	[SMR_FIGURE_DIRECT] = "direct",
	[SMR_FIGURE_SAR] = "sar",
	[SMR_FIGURE_SAR_NT] = "sar-nt",
	[SMR_FIGURE_CMA] = "cma",
	[SMR_FIGURE_CMA_SPLIT] = "cma-split",
	[SMR_FIGURE_MAPPED] = "heap",
	[SMR_FIGURE_CUDA_IPC] = "cuda-ipc",
	[SMR_FIGURE_NETWORK] = "network",
};

static bool starts_with(const char *text, const char *start)
{
	return !strncmp(text, start, strlen(start));
}

const char *view_short_name(const struct smr_name *name)
{
	return name->text + (starts_with(name->text, SMR_NAME_PREFIX) ?
				     SMR_NAME_PREFIX_LEN :
				     0);
}

bool view_shows(const struct view *view, const struct endpoint *endpoint)
{
	const struct smr_report *report = endpoint->report;
	const char *wanted = view->wanted;

	if (endpoint->state == ENDPOINT_HIDDEN ||
	    (view->wanted_rank >= 0 && view->wanted_rank != report->rank))
		return false;
	if (!wanted)
		return true;
	if (!wanted[strspn(wanted, "0123456789")])
		return strtol(wanted, NULL, 10) == endpoint->pid;
	return starts_with(report->name.text, wanted) ||
	       starts_with(view_short_name(&report->name), wanted);
}

size_t view_count(const struct view *view)
{
	size_t count = 0;

	for (size_t i = 0; i < view->survey->count; i++)
		count += view_shows(view, &view->survey->endpoints[i]);
	return count;
}

bool view_is_narrowed(const struct view *view)
{
	return view->wanted || view->wanted_rank >= 0;
}

bool view_knows(const struct endpoint *endpoint, enum smr_figure figure)
{
	if (endpoint->state == ENDPOINT_NOT_POLLING ||
	    endpoint->state == ENDPOINT_UNUSED)
		return figure <= SMR_FIGURE_DEAD_PEERS;
	return endpoint->state == ENDPOINT_POLLING;
}

static void write_unless_negative(struct json *json, const char *key, int value)
{
	if (value < 0)
		json_null(json, key);
	else
		json_int(json, key, value);
}

/* As a string, since many readers would round a 64-bit number. */
static void write_bits(struct json *json, const char *key,
		       const struct smr_item *item, uint64_t bits)
{
	char text[24];

	snprintf(text, sizeof(text), "0x%" PRIx64, bits);
	json_string(json, key, item->is_tagged ? text : NULL);
}

static void write_item(struct json *json, const struct survey *survey,
		       const struct smr_item *item)
{
	json_object_begin(json, NULL);
	json_string(json, "peer", *item->peer.text ? item->peer.text : NULL);
	write_unless_negative(json, "rank",
			      survey_rank_of(survey, &item->peer));
	json_string(json, "state", view_item_states[item->state]);
	if (item->kind == SMR_ITEM_PEER) {
		json_uint(json, "sent", item->sent);
		json_uint(json, "received", item->received);
		json_uint(json, "pending", item->pending);
	} else {
		write_bits(json, "tag", item, item->tag);
		if (item->kind == SMR_ITEM_RECV)
			write_bits(json, "ignore", item, item->ignore);
		json_uint(json, "bytes", item->len);
	}
	json_object_end(json);
}

static void write_lists(struct json *json, const struct survey *survey,
			const struct smr_report *report)
{
	static const char *const keys[SMR_ITEM_KINDS][2] = {
		[SMR_ITEM_RECV] = {"receives", "receives_omitted"},
		[SMR_ITEM_MESSAGE] = {"messages", "messages_omitted"},
		[SMR_ITEM_PEER] = {"peers", "peers_omitted"},
	};

	for (size_t kind = 0; kind < SMR_ITEM_KINDS; kind++) {
		json_array_begin(json, keys[kind][0]);
		for (size_t i = 0; i < report->item_count; i++) {
			if (report->items[i].kind == kind)
				write_item(json, survey, &report->items[i]);
		}
		json_array_end(json);
		json_uint(json, keys[kind][1], report->omitted[kind]);
	}
}

static void write_endpoint(struct json *json, const struct view *view,
			   const struct endpoint *endpoint)
{
	const struct smr_report *report = endpoint->report;

	json_object_begin(json, NULL);
	json_string(json, "address", report->name.text);
	json_string(json, "program", *report->program ? report->program : NULL);
	write_unless_negative(json, "pid", endpoint->pid ? endpoint->pid : -1);
	write_unless_negative(json, "rank", report->rank);
	json_string(json, "state", view_endpoint_states[endpoint->state]);
	json_object_begin(json, "counts");
	for (size_t i = 0; i < SMR_FIGURE_COUNT; i++) {
		if (view_knows(endpoint, i))
			json_uint(json, view_figures[i], report->figures[i]);
		else
			json_null(json, view_figures[i]);
	}
	json_object_end(json);
	json_object_begin(json, "per_second");
	for (size_t i = SMR_FIGURE_SENT; i < SMR_FIGURE_COUNT; i++)
		json_number(json, view_figures[i], endpoint->rates[i]);
	json_object_end(json);
	if (view->lists_queues && endpoint->state == ENDPOINT_POLLING)
		write_lists(json, view->survey, report);
	json_object_end(json);
}

void view_write_json(const struct view *view, FILE *out)
{
	struct json json = {.out = out};

	json_object_begin(&json, NULL);
	json_array_begin(&json, "endpoints");
	for (size_t i = 0; i < view->survey->count; i++) {
		if (view_shows(view, &view->survey->endpoints[i]))
			write_endpoint(&json, view,
				       &view->survey->endpoints[i]);
	}
	json_array_end(&json);
	json_object_end(&json);
}
