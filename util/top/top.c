/* SPDX-License-Identifier: BSD-2-Clause */
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "cli.h"
#include "top/screen.h"
#include "top/view.h"

#define HOUR_MS 3600000

struct top {
	struct survey survey;
	struct view view;
	int interval_ms;
	int wait_ms;
	bool once;
	bool json;
};

static int milliseconds(const char *option)
{
	return (int) cli_number_argument(option, optarg, 1, HOUR_MS);
}

static void options_parse(struct top *top, int argc, char **argv)
{
	static const struct option options[] = {
		{"interval", required_argument, NULL, 'i'},
		{"json", no_argument, NULL, 'j'},
		{"once", no_argument, NULL, 'o'},
		{"queues", no_argument, NULL, 'q'},
		{"rank", required_argument, NULL, 'r'},
		{"wait", required_argument, NULL, 'w'},
		{0},
	};
	struct view *view = &top->view;
	int option;

	while ((option = cli_next_option(argc, argv, options, false)) != -1) {
		if (option == 'i')
			top->interval_ms = milliseconds("--interval");
		if (option == 'w')
			top->wait_ms = milliseconds("--wait");
		if (option == 'r')
			view->wanted_rank = (int) cli_number_argument(
				"--rank", optarg, 0, INT_MAX);
		top->json |= option == 'j';
		top->once |= option == 'o';
		view->lists_queues |= option == 'q' || option == 'r';
	}
	if (optind < argc) {
		view->wanted = argv[optind++];
		if (!*view->wanted)
			cli_usage_error("the PID or name is empty");
		view->lists_queues = true;
	}
	if (optind < argc)
		cli_usage_error("'%s' is one endpoint too many; --queues lists "
				"them all",
				argv[optind]);
}

/* Each endpoint takes a descriptor while it is asked. */
static void descriptors_raise(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit))
		return;
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
}

static void frame_draw(const struct top *top)
{
	struct winsize size;
	char *text = NULL;
	FILE *frame;
	size_t len;

	if (!screen_measure(&size))
		return;
	frame = open_memstream(&text, &len);
	if (!frame)
		exit(cli_error("out of memory"));
	view_write_text(&top->view, frame, size.ws_col);
	if (!fclose(frame))
		screen_draw(text, &size);
	free(text);
}

static void watch_live(struct top *top)
{
	enum screen_event event = SCREEN_TIMEOUT;
	uint64_t next = 0;

	screen_open();
	for (; event != SCREEN_QUIT; event = screen_wait(next)) {
		if (event == SCREEN_TIMEOUT) {
			next = smr_deadline(top->interval_ms);
			survey_take(&top->survey, top->wait_ms);
		}
		frame_draw(top);
		if (fflush(stdout))
			return;
	}
}

static void look_print(const struct top *top)
{
	struct winsize size;

	if (top->json) {
		view_write_json(&top->view, stdout);
		return;
	}
	view_write_text(&top->view, stdout,
			screen_measure(&size) ? size.ws_col : INT_MAX);
	if (!top->once)
		putchar('\n');
}

static void watch_printing(struct top *top)
{
	for (bool is_first = true;; is_first = false) {
		uint64_t next = smr_deadline(top->interval_ms);

		survey_take(&top->survey, top->wait_ms);
		/* Rates take two looks. */
		if (!is_first || !view_count(&top->view)) {
			look_print(top);
			if (fflush(stdout) || top->once)
				return;
		}
		poll(NULL, 0, smr_timeout(next));
	}
}

static int top_main(int argc, char **argv)
{
	static char frame[1 << 16];
	const char *dir = getenv("FI_SMR_DIR");
	struct top top = {.survey.dir = dir && *dir ? dir : NULL,
			  .view = {.survey = &top.survey, .wanted_rank = -1},
			  .interval_ms = 1000,
			  .wait_ms = 500};
	struct winsize size;
	bool is_missing;

	options_parse(&top, argc, argv);
	/* A frame that is written at once does not flicker. */
	setvbuf(stdout, frame, _IOFBF, sizeof(frame));
	descriptors_raise();
	if (!top.once && !top.json && screen_measure(&size))
		watch_live(&top);
	else
		watch_printing(&top);
	is_missing = top.once && view_is_narrowed(&top.view) &&
		     !view_count(&top.view);
	survey_free(&top.survey);
	return is_missing ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct command top_command = {
	.name = "top",
	.summary = "watch your endpoints' traffic and queues",
	.help = "Usage: smr top [OPTION...] [PID | NAME]\n"
		"\n"
		"Shows your open endpoints until you press q. Given a PID or\n"
		"the start of a name, it also lists that endpoint's posted\n"
		"receives, unexpected messages and peers.\n"
		"\n"
		"Options:\n"
		"  -r, --rank N       choose the endpoint by its MPI rank\n"
		"  -q, --queues       list the queues of every endpoint\n"
		"  -o, --once         print once and exit\n"
		"  -j, --json         print one JSON object for each look\n"
		"  -i, --interval MS  time between looks (1000)\n"
		"  -w, --wait MS      time for an endpoint to answer (500)\n"
		"\n"
		"Examples:\n"
		"  smr top\n"
		"  smr top --once --queues   see what a hung job waits for\n"
		"  smr top --rank 3\n",
	.main = top_main,
};
