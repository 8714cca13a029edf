#include <signal.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "bigquery/credentials.h"
#include "daemon/commands.h"
#include "daemon/figures.h"
#include "daemon/holder.h"
#include "daemon/status_text.h"
#include "state/snapshot.h"
#include "state/store.h"

/* Each look at the stored state is a billed query. */
#define STORED_STATE_INTERVAL (10 * SECOND)

static int read_state(struct settings *settings, struct state *state, struct err *err)
{
    struct credentials *credentials = credentials_new(settings, err);
    if (credentials == NULL)
        return -1;
    struct bq_rest *rest = bq_rest_new(settings, credentials, NULL);
    int rc = store_read(rest, settings, state, err);
    if (rc != 0)
        state_free(state);
    bq_rest_free(rest);
    credentials_free(credentials);
    return rc;
}

static int read_source(struct settings *settings, struct slot *slot, char **holder, struct err *err)
{
    struct pg pg = {
        .settings = settings, .purpose = PG_CONTROL, .timeout = settings->source_timeout};
    int rc = slot_read(&pg, slot, err) == 0 ? holder_find(&pg, holder, err) : -1;
    pg_close(&pg);
    return rc;
}

static json_t *describe(const struct settings *settings, struct state *state,
                        const struct slot *slot)
{
    struct progress delivered = state->header.stored;
    if (!state->found && slot && slot->usable) {
        str_set(&state->header.slot, slot_name(settings));
        delivered.lsn = slot->confirmed;
    }
    json_t *snapshot = snapshot_pipeline(settings, &state->header, slot, delivered);
    if (delivered.time == 0)
        json_object_del(snapshot, "lag_seconds");
    snapshot_set_time(snapshot, "checkpoint_at", state->written_at);
    if (state->header.gap)
        json_object_set_new(snapshot, "error", json_string(state->header.gap));
    VEC_EACH(entry, state->entries)
        snapshot_add_table(snapshot, entry, header_complete_at(&state->header, delivered));
    return snapshot;
}

static void note_unreachable(json_t *unreachable, const char *side, const struct err *err)
{
    log_err(err);
    json_object_set_new(unreachable, side, json_string(err->message));
}

/* Adds holder, which describes the session of a daemon elsewhere, and unreachable {side: cause}. */
static json_t *stored_snapshot(struct settings *settings)
{
    struct state state = {0};
    struct slot slot;
    struct err err;
    char *holder = NULL;
    json_t *unreachable = json_object();
    if (read_state(settings, &state, &err) != 0)
        note_unreachable(unreachable, "bigquery", &err);
    bool has_source = read_source(settings, &slot, &holder, &err) == 0;
    if (!has_source)
        note_unreachable(unreachable, "postgresql", &err);

    json_t *snapshot = describe(settings, &state, has_source ? &slot : NULL);
    if (holder || !has_source)
        json_object_del(snapshot, "phase");
    if (holder) {
        json_object_set_new(snapshot, "running", json_true());
        json_object_set_new(snapshot, "holder", json_string(holder));
    }
    if (json_object_size(unreachable) > 0)
        json_object_set(snapshot, "unreachable", unreachable);
    json_decref(unreachable);
    free(holder);
    state_free(&state);
    return snapshot;
}

/* A daemon that is still starting, perhaps in vain, knows its error but not the tables. */
static json_t *take_snapshot(struct settings *settings, bool *from_daemon)
{
    json_t *live = daemon_snapshot(settings);
    *from_daemon = figure_flag(live, "ready") || json_array_size(json_object_get(live, "tables"));
    if (*from_daemon)
        return live;
    json_t *snapshot = stored_snapshot(settings);
    if (live) {
        json_object_del(live, "tables");
        json_object_del(snapshot, "holder");
        json_object_update_new(snapshot, live);
    }
    return snapshot;
}

static void print_screen(const char *text)
{
    struct winsize size = {0};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    /* From the top, with long lines cut instead of wrapped, and clearing what they leave. */
    fputs("\033[H\033[?7l", stdout);
    for (int row = 1; *text; row++) {
        if (row == size.ws_row) {
            fputs("...", stdout);
            break;
        }
        int len = (int)strcspn(text, "\n");
        printf("\033[K%.*s\n", len, text);
        text += len + 1;
    }
    fputs("\033[J\033[?7h", stdout);
}

static void print(const struct invocation *invocation, const json_t *snapshot)
{
    struct buf text = {0};
    bool on_screen = invocation->watch && !invocation->json && isatty(STDOUT_FILENO);
    if (invocation->json)
        status_write_json(&text, snapshot);
    else
        status_write_text(&text, snapshot, clock_wall(), on_screen);
    if (on_screen)
        print_screen(buf_str(&text));
    else
        printf("%s%s", buf_str(&text), invocation->watch && !invocation->json ? "\n" : "");
    buf_free(&text);
}

static void leave_watch(int number)
{
    (void)number;
    _exit(0);
}

int command_status(const struct invocation *invocation, struct settings *settings)
{
    if (invocation->watch) {
        signal(SIGINT, leave_watch);
        signal(SIGTERM, leave_watch);
        /* A screen is written whole. */
        static char screen[1 << 16];
        setvbuf(stdout, screen, _IOFBF, sizeof screen);
    }
    for (;;) {
        bool from_daemon;
        struct err err;
        json_t *snapshot = take_snapshot(settings, &from_daemon);
        bool partial = json_object_get(snapshot, "unreachable") != NULL;
        print(invocation, snapshot);
        json_decref(snapshot);
        if (!invocation->watch || fflush(stdout) != 0)
            return partial;
        cancel_sleep(NULL, from_daemon ? SECOND : STORED_STATE_INTERVAL, &err);
    }
}
