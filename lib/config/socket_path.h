/* socket_path.h: where a daemon and the commands for it meet, unless control_socket says. */
#pragma once

#include "config/settings.h"

/* The caller frees the path. Its folder need not exist yet. */
char *socket_path_default(const struct settings *settings, struct err *err);
