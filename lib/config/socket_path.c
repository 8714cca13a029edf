/* A command typed in a shell has none of the daemon's environment, and under systemd not its /tmp
 * either. So the packaged units use /run/pgbq, which commands look in by themselves, and the last
 * resort depends on neither TMPDIR nor XDG_RUNTIME_DIR. */
#include "config/socket_path.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#define SYSTEM_FOLDER "/run/pgbq"

static char *path_in(const char *folder, size_t folder_len, const struct settings *settings)
{
    char *identity =
        str_printf("%s\n%s\n%s\n%s", settings->name, settings->project ? settings->project : "",
                   settings->state_dataset, settings->rest_endpoint);
    uint64_t hash = XXH3_64bits(identity, strlen(identity));
    free(identity);
    return str_printf("%.*s/%016" PRIx64 ".sock", (int)folder_len, folder, hash);
}

static bool is_own_folder(const struct stat *status)
{
    return S_ISDIR(status->st_mode) && status->st_uid == geteuid() &&
           (status->st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

static char *path_in_user_folder(const struct settings *settings, struct err *err)
{
    char *folder = str_printf("/tmp/pgbq-%ju", (uintmax_t)geteuid());
    char *path = NULL;
    struct stat status;
    if (lstat(folder, &status) != 0 || is_own_folder(&status)) {
        path = path_in(folder, strlen(folder), settings);
    } else {
        err_set(err, ERR_CONFIG, "cannot keep the control socket in %s: others can write there",
                folder);
        err_hint(err, "Remove it, or set control_socket to a path in a folder of your own.");
    }
    free(folder);
    return path;
}

char *socket_path_default(const struct settings *settings, struct err *err)
{
    const char *folders = getenv("RUNTIME_DIRECTORY");
    if (folders && *folders)
        return path_in(folders, strcspn(folders, ":"), settings);
    char *path = path_in(SYSTEM_FOLDER, strlen(SYSTEM_FOLDER), settings);
    struct stat status;
    bool is_ours = lstat(SYSTEM_FOLDER, &status) == 0 && is_own_folder(&status);
    /* root reaches the service's daemon too. */
    if (is_ours || access(path, F_OK) == 0)
        return path;
    free(path);
    return path_in_user_folder(settings, err);
}
