/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef FAILING_STORIES_H
#define FAILING_STORIES_H

/*
 * A feature's whole life, with both its ends in the calling process. Each story
 * calls arm() once, before the provider has a thread, and closes all it opens.
 */
void story_heap(void (*arm)(void));
void story_journal(void (*arm)(void));
void story_connection(void (*arm)(void));
void story_scalable(void (*arm)(void));

/* The endpoints that story_journal() enables. */
#define STORY_JOURNALS 3

#endif
