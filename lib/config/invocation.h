/* invocation.h: the command line, and the settings that it leads to. */
#pragma once

#include <stdio.h>

#include "config/settings.h"

enum command {
    COMMAND_HELP,
    COMMAND_VERSION,
    COMMAND_CHECK,
    COMMAND_RUN,
    COMMAND_STATUS,
    COMMAND_VERIFY,
    COMMAND_RESYNC,
    COMMAND_DROP,
    COMMAND_SELFTEST,
};

struct invocation {
    enum command command;
    enum command help_topic;
    struct strings tables; /* TABLE arguments */
    bool once, sql, json, watch, repair, wait, all, no_copy, yes;
    char *config_file;
    struct pairs flags; /* settings given as flags, kept for a reload */
};

/* Fails with ERR_USAGE. */
int invocation_parse(int argc, char **argv, struct invocation *invocation, struct err *err);
void invocation_free(struct invocation *invocation);
void invocation_print_help(const struct invocation *invocation, FILE *out);

/* Reads the file and the variables. Fails with ERR_CONFIG, or ERR_USAGE for a flag.
 * For drop, project and dataset may be NULL; for selftest, dataset.
 * It sets the process's time zone, so it must precede any other thread. */
struct settings *settings_load(const struct invocation *invocation, struct err *err);

/* Reads them anew. Fails too if a setting differs that takes effect only at a restart. */
struct settings *settings_reload(const struct invocation *invocation, const struct settings *old,
                                 struct err *err);
