/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/method/tuner.h"

#define SMALLEST_CLASS_BITS 12
#define COST_UNIT ((uint64_t) 64 * 1024)
#define COST_MAX (UINT32_MAX / 256)

/* From here on, a class of a near peer starts with CMA. */
#define CMA_FIRST_FROM ((size_t) 256 * 1024)
#define CMA_FIRST_FROM_BULK ((size_t) 8 << 20)

/* The same for any peer in a burst, whose data cannot all be in its cache. */
#define CMA_IN_BURST_FROM ((size_t) 256 * 1024)
#define CMA_IN_BURST_FROM_BULK ((size_t) 2 << 20)

/* A trial moves about this much, in a bounded number of payloads. */
#define TRIAL_BYTES ((size_t) 8 << 20)
#define TRIAL_MIN 4u
#define TRIAL_MAX 64u

/* The bulk pool is at its best only from its third lap. */
#define WARMING_BYTES (2 * SMR_BULK_SIZE)

/*
 * A method that was just replaced is tried again after this many trial lengths.
 */
#define REMATCH 2u

/* A method that is unlikely to win waits that long for its first trial. */
#define LATE_START 32u

/* After this many payloads, a trial that goes badly is cut short. */
#define EARLY_SAMPLES 5

/* A loser rests until its trials cost about one part in this many. */
#define TRIAL_SHARE 128u

/* A trial that finds no idle moment goes ahead after this many payloads. */
#define OVERDUE_MAX 256

static unsigned class_of(size_t len)
{
	int bits = 63 - __builtin_clzll(len | 1) - SMALLEST_CLASS_BITS;

	return (unsigned) MIN(MAX(bits, 0), SMR_SIZE_CLASSES - 1);
}

static unsigned trial_length(unsigned class)
{
	size_t fit = TRIAL_BYTES >> (SMALLEST_CLASS_BITS + class);

	return (unsigned) MIN(MAX(fit, TRIAL_MIN), TRIAL_MAX);
}

static uint16_t warming_for(enum smr_method method, size_t len,
			    struct smr_tuner_input input)
{
	if (method != SMR_METHOD_SAR || !input.bulk)
		return 0;
	return (uint16_t) (WARMING_BYTES / MAX(len, SMR_INJECT_MAX));
}

static bool is_open(enum smr_method method, struct smr_tuner_input input)
{
	if (method == SMR_METHOD_MAPPED)
		return input.may_map;
	if (method == SMR_METHOD_SAR_NT)
		return !input.is_exchange;
	return method == SMR_METHOD_SAR || input.may_cma;
}

/* The best method for data that was just written, as most data is. */
static enum smr_method first_guess(size_t len, struct smr_tuner_input input)
{
	size_t cma_from = input.bulk ? CMA_FIRST_FROM_BULK : CMA_FIRST_FROM;

	if (input.may_map &&
	    (!input.far || (!input.idle && !input.is_exchange)))
		return SMR_METHOD_MAPPED;
	if (input.is_exchange)
		return SMR_METHOD_SAR;
	if (input.far)
		return SMR_METHOD_SAR_NT;
	return input.may_cma && len >= cma_from ? SMR_METHOD_CMA_SPLIT :
						  SMR_METHOD_SAR;
}

/* A whole burst is sent before any cost is known, so the guess must be safe. */
static bool burst_suits_cma(size_t len, struct smr_tuner_input input)
{
	return !input.idle && input.may_cma &&
	       len >= (input.bulk && !input.far ? CMA_IN_BURST_FROM_BULK :
						  CMA_IN_BURST_FROM);
}

/* Forgets all costs. If the distance has changed back, so does the method. */
static void start(struct smr_size_class *sizes, size_t len,
		  struct smr_tuner_input input)
{
	bool moved = sizes->started && sizes->far != input.far &&
		     sizes->bulk == input.bulk;
	bool returned = moved && sizes->has_moved &&
			is_open(sizes->best_elsewhere, input);

	*sizes = (struct smr_size_class){
		.best = returned ? sizes->best_elsewhere :
				   first_guess(len, input),
		.best_elsewhere = sizes->best,
		.has_moved = moved,
		.trial = SMR_METHOD_CMA,
		.started = true,
		.far = input.far,
		.bulk = input.bulk};
	sizes->methods[sizes->best].warming =
		warming_for(sizes->best, len, input);
	/* Ordinary stores usually lose between far cores, so they come last. */
	if (input.far)
		sizes->methods[SMR_METHOD_SAR].rest =
			LATE_START * trial_length(class_of(len));
}

/* Plain CMA comes last: it wins only when the sender is busy receiving. */
static const uint8_t next_in_turn[SMR_METHOD_COUNT] = {
	[SMR_METHOD_CMA] = SMR_METHOD_CMA_SPLIT,
	[SMR_METHOD_CMA_SPLIT] = SMR_METHOD_MAPPED,
	[SMR_METHOD_MAPPED] = SMR_METHOD_SAR,
	[SMR_METHOD_SAR] = SMR_METHOD_SAR_NT,
	[SMR_METHOD_SAR_NT] = SMR_METHOD_CMA,
};

/* Counts down the rests, and gives the next method that is due, or -1. */
static int due_for_trial(struct smr_size_class *sizes,
			 struct smr_tuner_input input)
{
	uint8_t method = sizes->trial;
	int due = -1;

	/* A trial needs something to be compared with. */
	if (!sizes->methods[sizes->best].cost)
		return -1;
	do {
		method = next_in_turn[method];
		if (method == sizes->best || !is_open(method, input))
			continue;
		if (sizes->methods[method].rest)
			sizes->methods[method].rest--;
		else if (due < 0)
			due = method;
	} while (method != sizes->trial);
	return due;
}

enum smr_method smr_tuner_choose(struct smr_tuner *tuner, size_t len,
				 struct smr_tuner_input input)
{
	unsigned class = class_of(len);
	struct smr_size_class *sizes = &tuner->classes[class];
	struct smr_method_record *record;
	int due;

	if (!sizes->started || sizes->far != input.far ||
	    sizes->bulk != input.bulk || !is_open(sizes->best, input))
		start(sizes, len, input);
	if (!sizes->methods[sizes->best].cost && !sizes->cma_failed &&
	    burst_suits_cma(len, input))
		sizes->best = SMR_METHOD_CMA_SPLIT;
	if (sizes->trial_left && is_open(sizes->trial, input)) {
		sizes->trial_left--;
		return sizes->trial;
	}
	due = due_for_trial(sizes, input);
	if (due < 0 || (!input.idle && ++sizes->overdue < OVERDUE_MAX))
		return sizes->best;
	record = &sizes->methods[due];
	*record = (struct smr_method_record){
		.rest = TRIAL_SHARE * trial_length(class),
		.warming = warming_for(due, len, input)};
	sizes->overdue = 0;
	sizes->trial = (uint8_t) due;
	sizes->trial_left =
		(uint16_t) (record->warming + trial_length(class) - 1);
	return due;
}

/* The further a method lags, the longer it rests. */
static void rest(struct smr_method_record *loser, uint32_t best_cost,
		 unsigned class)
{
	uint64_t lag = MIN(loser->cost, 16 * (uint64_t) best_cost) -
		       MIN(loser->cost, best_cost) + best_cost / 4;

	loser->rest = (uint32_t) (lag * TRIAL_SHARE * trial_length(class) /
				  best_cost);
}

/*
 * The margin keeps two methods of like cost from taking turns. The old best is
 * soon tried again, in case its measurement was disturbed.
 */
static void evaluate_trial(struct smr_size_class *sizes, enum smr_method method,
			   unsigned class)
{
	struct smr_method_record *holder = &sizes->methods[sizes->best];
	struct smr_method_record *rival = &sizes->methods[method];

	/* The payload may have been sent before the class started over. */
	if (!holder->cost)
		return;
	if (rival->cost < holder->cost - holder->cost / 16) {
		sizes->best = method;
		holder->rest = REMATCH * trial_length(class);
	} else {
		rest(rival, holder->cost, class);
	}
	sizes->settled_cost = sizes->methods[sizes->best].cost;
}

/* A lasting change of cost means that cores or data have moved: try sooner. */
static void watch_for_drift(struct smr_size_class *sizes)
{
	uint32_t cost = sizes->methods[sizes->best].cost;
	uint32_t settled = sizes->settled_cost;
	bool off = cost > settled + settled / 4 || cost < settled - settled / 5;
	uint32_t sooner = cost / 2 > settled ? 32 : 4;

	if (off && sizes->drifting) {
		sizes->settled_cost = cost;
		for (int method = 0; method < SMR_METHOD_COUNT; method++)
			sizes->methods[method].rest /= sooner;
	}
	sizes->drifting = off && !sizes->drifting;
}

/* Whether even the best of a trial's first payloads shows it to be lost. */
static bool is_hopeless(const struct smr_size_class *sizes,
			enum smr_method method, unsigned length)
{
	const struct smr_method_record *record = &sizes->methods[method];
	uint32_t best_cost = sizes->methods[sizes->best].cost;

	return sizes->trial_left && sizes->trial == method && best_cost &&
	       record->samples == MIN(EARLY_SAMPLES, length / 2) &&
	       record->least > best_cost + best_cost / 2;
}

/* The first samples warm the caches, and the worst may be an interruption. */
void smr_tuner_record(struct smr_tuner *tuner, size_t len,
		      enum smr_method method, uint64_t ns)
{
	unsigned class = class_of(len), length = trial_length(class);
	struct smr_size_class *sizes = &tuner->classes[class];
	struct smr_method_record *record = &sizes->methods[method];
	uint32_t cost =
		(uint32_t) MIN(MIN(ns, UINT32_MAX) * COST_UNIT / len, COST_MAX);

	if (record->warming) {
		record->warming--;
		return;
	}
	record->least = record->samples ? MIN(record->least, cost) : cost;
	if (++record->samples > length / 4) {
		record->sum += cost;
		record->worst = MAX(record->worst, cost);
	}
	if (is_hopeless(sizes, method, length)) {
		sizes->trial_left = 0;
		record->cost = record->least;
	} else if (record->samples == length) {
		record->cost = (record->sum - record->worst) /
				       (length - length / 4 - 1) +
			       1;
	} else {
		return;
	}
	record->samples = record->sum = record->worst = 0;
	if (method == sizes->best)
		watch_for_drift(sizes);
	else
		evaluate_trial(sizes, method, class);
}

/* The two kinds of CMA fail alike, so both get the longest rest. */
void smr_tuner_record_failure(struct smr_tuner *tuner, size_t len)
{
	unsigned class = class_of(len);
	struct smr_size_class *sizes = &tuner->classes[class];
	struct smr_method_record failed = {.rest = 4 * TRIAL_SHARE *
						   trial_length(class)};

	sizes->methods[SMR_METHOD_CMA] = failed;
	sizes->methods[SMR_METHOD_CMA_SPLIT] = failed;
	sizes->methods[SMR_METHOD_MAPPED] = failed;
	sizes->cma_failed = true;
	if (sizes->trial > SMR_METHOD_SAR_NT)
		sizes->trial_left = 0;
	if (sizes->best > SMR_METHOD_SAR_NT)
		sizes->best = sizes->far ? SMR_METHOD_SAR_NT : SMR_METHOD_SAR;
}
