/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef FT_SANDBOX_H
#define FT_SANDBOX_H

/*
 * Confines the calling rank as a container runtime would. Where the machine
 * does not allow a step, the case is skipped with the reason.
 */
#include <stdbool.h>
#include <stdint.h>
#include <sys/resource.h>
#include <sys/types.h>

/* Two uids that need no account, and the kernel's usual overflow uid. */
#define FT_USER 61234
#define FT_OTHER_USER 61235
#define FT_NOBODY 65534

/* Root becomes FT_USER; an ordinary user stays who it is. */
void ft_drop_root(void);

/* Needs root. */
void ft_become(uid_t uid);

/* As the uid for ft_isolate(), leaves the user namespace without a map. */
#define FT_UNMAPPED ((uid_t) -1)

/*
 * Enters a user namespace in which the rank is uid, and the other namespaces
 * given as CLONE_NEW* flags. The rank must have one thread. With CLONE_NEWPID
 * it goes on in a new process, PID 1, to which ft_pid() does not refer.
 */
void ft_isolate(uid_t uid, int namespaces);

/* Mounts a tmpfs in the rank's own mount namespace. */
void ft_mount_tmpfs(const char *path, unsigned long flags, const char *options);

/* Collective: a directory that any user can write, removed by the last call. */
const char *ft_shared_dir(void);
void ft_remove_shared_dir(void);

/*
 * Before its first fi_getinfo, puts the process on one of the case's hosts.
 * Each has its own FI_SMR_DIR, so they reach each other only over loopback.
 */
void ft_enter_host(int host);

/* For the runner: removes what a case that failed or was skipped left there. */
void ft_sweep_shared_dir(void);

bool ft_remove_tree(const char *path);

/* Deletes the files in a directory, and gives their number. */
size_t ft_empty_dir(const char *path);

/* From now on seccomp fails the system call with err, in every thread. */
void ft_refuse_call(int call, int err);
void ft_refuse_cma(int err);

/* From now on seccomp kills the rank for a call with these bits in that arg. */
void ft_forbid_flags(int call, int arg, uint32_t bits);

/* Sets a soft limit, and gives the one before. */
rlim_t ft_limit(int resource, rlim_t value);

void ft_write_file(const char *path, const char *text);

#endif
