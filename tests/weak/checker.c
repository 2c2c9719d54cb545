/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Each word keeps all the values stored to it. A thread's view says, for each
 * word, the oldest of them that it may still load. A release attaches the view
 * to a value, and an acquire merges it into the reader's. Full fences merge
 * through one view that they all share.
 */
#include "checker.h"

#include <assert.h>
#include <string.h>
#include <ucontext.h>

#define THREADS 2
#define PREEMPTIONS 3
#define WORDS 32
#define VALUES 8
#define CHOICES 256
#define STACK_SIZE (256 * 1024)

struct view {
	uint8_t oldest[WORDS];
	unsigned steps[THREADS]; /* of each thread, that happened before */
};

struct word {
	const volatile void *at;
	unsigned count;
	struct {
		uint64_t value;
		struct view released;
	} history[VALUES];

	/* Of plain data: each thread's step when it last did so. */
	unsigned read[THREADS];
	unsigned written[THREADS];
};

struct thread {
	ucontext_t context;
	struct view view;
	struct view at_release_fence;
	struct view for_acquire_fence;
	bool has_ended;
};

/* One run. */
static struct {
	struct word words[WORDS];
	unsigned word_count;
	struct thread threads[THREADS];
	struct thread *current; /* NULL outside the threads */
	struct view fences;
	unsigned preemptions;
	unsigned choices_made;
	const char *fault;
} run;

/* The path through the tree of all choices, which is searched depth first. */
static struct {
	unsigned taken, options;
} path[CHOICES];
static unsigned path_length;

static const struct weak_scenario *scenario;
static const char *weakened;
static ucontext_t scheduler;

static unsigned choose(unsigned options)
{
	if (options == 1)
		return 0;
	if (run.choices_made == path_length) {
		assert(path_length < CHOICES);
		path[path_length].taken = 0;
		path[path_length++].options = options;
	}
	return path[run.choices_made++].taken;
}

static bool take_next_path(void)
{
	while (path_length &&
	       ++path[path_length - 1].taken == path[path_length - 1].options)
		path_length--;
	return path_length;
}

void weak_fail(const char *fault)
{
	if (!run.fault)
		run.fault = fault;
}

static struct thread *other_thread(void)
{
	return &run.threads[run.current == run.threads];
}

/* Before each step, the other thread may get a turn. */
static struct thread *begin_step(void)
{
	struct thread *thread = run.current;

	if (!other_thread()->has_ended && run.preemptions < PREEMPTIONS &&
	    choose(2)) {
		run.preemptions++;
		swapcontext(&thread->context, &scheduler);
	}
	return thread;
}

static void merge(struct view *into, const struct view *from)
{
	for (unsigned i = 0; i < WORDS; i++)
		into->oldest[i] = MAX(into->oldest[i], from->oldest[i]);
	for (unsigned i = 0; i < THREADS; i++)
		into->steps[i] = MAX(into->steps[i], from->steps[i]);
}

static uint64_t peek(struct weak_access access)
{
	uint64_t value = 0;

	memcpy(&value, (const void *) access.at, access.size);
	return value;
}

static struct word *find_word(struct weak_access access)
{
	struct word *word = run.words;

	while (word < run.words + run.word_count && word->at != access.at)
		word++;
	if (word == run.words + run.word_count) {
		assert(run.word_count < WORDS);
		run.word_count++;
		*word = (struct word){.at = access.at,
				      .count = 1,
				      .history[0].value = peek(access)};
	}
	return word;
}

static int order_in(const char *function, int order)
{
	return weakened && !strcmp(function, weakened) ? memory_order_relaxed :
							 order;
}

static bool acquires(int order)
{
	return order != memory_order_relaxed && order != memory_order_release;
}

static bool releases(int order)
{
	return order != memory_order_relaxed && order != memory_order_acquire;
}

static uint64_t observe(struct weak_access access, struct word *word,
			unsigned index)
{
	struct thread *thread = run.current;

	thread->view.oldest[word - run.words] = index;
	merge(acquires(order_in(access.function, access.order)) ?
		      &thread->view :
		      &thread->for_acquire_fence,
	      &word->history[index].released);
	return word->history[index].value;
}

/* Memory itself holds the newest value. */
static struct view *append(struct weak_access access, struct word *word,
			   uint64_t value)
{
	struct thread *thread = run.current;
	unsigned index = word->count++;

	assert(index < VALUES);
	memcpy((void *) access.at, &value, access.size);
	thread->view.oldest[word - run.words] = index;
	word->history[index].value = peek(access);
	word->history[index].released =
		releases(order_in(access.function, access.order)) ?
			thread->view :
			thread->at_release_fence;
	return &word->history[index].released;
}

uint64_t weak_load(struct weak_access access)
{
	struct thread *thread;
	struct word *word;
	unsigned oldest;

	if (!run.current)
		return peek(access);
	thread = begin_step();
	word = find_word(access);
	oldest = thread->view.oldest[word - run.words];
	return observe(access, word, oldest + choose(word->count - oldest));
}

void weak_store(struct weak_access access, uint64_t value)
{
	if (!run.current) {
		memcpy((void *) access.at, &value, access.size);
		return;
	}
	begin_step();
	append(access, find_word(access), value);
}

/* An update reads the newest value, and passes on what that one released. */
static void replace_newest(struct weak_access access, struct word *word,
			   uint64_t value)
{
	unsigned newest = word->count - 1;

	observe(access, word, newest);
	merge(append(access, word, value), &word->history[newest].released);
}

uint64_t weak_update(struct weak_access access, enum weak_update how,
		     uint64_t operand)
{
	uint64_t old, value;

	if (run.current)
		begin_step();
	old = peek(access);
	value = how == WEAK_ADD ? old + operand :
		how == WEAK_OR	? old | operand :
				  operand;
	if (run.current)
		replace_newest(access, find_word(access), value);
	else
		weak_store(access, value);
	return old;
}

/* The code under test gives every failure a relaxed order. */
bool weak_swap(struct weak_access access, uint32_t *expected, uint32_t value)
{
	struct word *word;

	begin_step();
	word = find_word(access);
	if (peek(access) == *expected) {
		replace_newest(access, word, value);
		return true;
	}
	access.order = memory_order_relaxed;
	*expected = (uint32_t) observe(access, word, word->count - 1);
	return false;
}

void weak_fence(int order, const char *function)
{
	struct thread *thread = run.current ? begin_step() : NULL;

	order = order_in(function, order);
	if (thread && acquires(order))
		merge(&thread->view, &thread->for_acquire_fence);
	if (thread && order == memory_order_seq_cst) {
		/* It orders values, but alone it prevents no data race. */
		struct view shared = run.fences;

		memset(shared.steps, 0, sizeof(shared.steps));
		merge(&thread->view, &shared);
		merge(&run.fences, &thread->view);
	}
	if (thread && releases(order))
		thread->at_release_fence = thread->view;
}

static void touch(const uint64_t *at, bool writes)
{
	struct thread *thread = begin_step();
	struct word *word = find_word(
		(struct weak_access){.at = (void *) at, .size = sizeof(*at)});
	size_t me = thread - run.threads;
	unsigned known = thread->view.steps[!me];

	if (word->written[!me] > known || (writes && word->read[!me] > known))
		weak_fail("a data race");
	(writes ? word->written : word->read)[me] = ++thread->view.steps[me];
}

uint64_t weak_read(const uint64_t *word)
{
	touch(word, false);
	return *word;
}

void weak_write(uint64_t *word, uint64_t value)
{
	touch(word, true);
	*word = value;
}

static void thread_main(void)
{
	scenario->threads[run.current - run.threads]();
	run.current->has_ended = true;
}

static void start_thread(struct thread *thread)
{
	static char stacks[THREADS][STACK_SIZE];

	getcontext(&thread->context);
	thread->context.uc_stack.ss_sp = stacks[thread - run.threads];
	thread->context.uc_stack.ss_size = STACK_SIZE;
	thread->context.uc_link = &scheduler;
	makecontext(&thread->context, thread_main, 0);
}

static void run_once(void)
{
	memset(&run, 0, sizeof(run));
	scenario->prepare();
	for (unsigned i = 0; i < THREADS; i++)
		start_thread(&run.threads[i]);
	for (run.current = &run.threads[choose(THREADS)];
	     !run.current->has_ended; run.current = other_thread())
		swapcontext(&scheduler, &run.current->context);
	run.current = NULL;
	if (scenario->judge)
		scenario->judge();
}

struct weak_result weak_check(const struct weak_scenario *checked,
			      const char *function)
{
	struct weak_result result = {0};

	scenario = checked;
	weakened = function;
	path_length = 0;
	do {
		run_once();
		result.runs++;
	} while (!run.fault && take_next_path());
	result.fault = run.fault;
	return result;
}
