/* router.c: hands each streamed change to its table, with its position.
 *
 * A change that its table is not ready for holds the stream up for a moment, in the hope of
 * sparing a second reading; after that the table is parked. A message that is declined has had no
 * effect. */
#include "base/clock.h"
#include "control/parts.h"
#include "plan/binding.h"
#include "postgres/listing.h"
#include "postgres/pgoutput.h"
#include "record/charset.h"

/* Each message has four indexes: an update that is split in two takes the second and third. */
enum {
    INDEXES_PER_MESSAGE = 4
};

struct route {
    struct relation *relation;
    uint64_t version; /* of the plans that it was resolved under */
    uint64_t valid_until;
    uint64_t survey; /* the one that was asked for on its account, or 0 */
    bool hinted;
    bool described; /* since its last row */
    struct table *table;
    bool usable;
    uint64_t since;     /* its part's */
    struct table *heir; /* the table that it has joined since, if that is another */
    struct change last; /* with no cells */
    struct binding binding;
};

struct router {
    struct pipeline *pipeline;
    struct charset *charset;
    struct owners owners;
    uint64_t version;
    struct map routes;
    struct route *last;
    struct route *described; /* since the last change; a root's is followed by its partition's */
    uint64_t vetting_survey; /* the one that was asked for on its account, or 0 */
    struct message message;
    struct row_space space;

    bool in_transaction;
    struct change change; /* the transaction's particulars, and the last position */
    struct progress pulse;

    /* Why the last message was declined, if not for memory. */
    uint64_t awaited_survey;
    struct table *awaited_table;
};

enum admission {
    ADMIT,
    SKIP,
    WAIT,
};

static void free_route(void *item)
{
    struct route *route = item;
    relation_free(route->relation);
    free(route->binding.targets);
    free(route);
}

static void convert_name(struct router *self, char **name)
{
    struct span text = span_of(*name);
    if (self->charset && charset_convert(self->charset, &text)) {
        char *converted = str_ndup(text.data, text.len);
        free(*name);
        *name = converted;
    }
}

static void take_relation(struct router *self, struct relation *relation)
{
    convert_name(self, &relation->schema);
    convert_name(self, &relation->name);
    VEC_EACH(column, relation->columns)
        convert_name(self, &column->name);
    self->vetting_survey = 0;
    struct route *route = map_get(&self->routes, MAP_KEY(relation->oid));
    if (route && relation_equal(route->relation, relation)) {
        relation_free(relation);
        self->described = route;
        route->described = true;
        return;
    }
    if (route)
        free_route(route);
    self->described = self->last = route = MEM_NEW(struct route);
    route->relation = relation;
    route->described = true;
    map_put(&self->routes, MAP_KEY(relation->oid), route);
}

static struct route *route_of(struct router *self, uint32_t oid)
{
    if (self->last == NULL || self->last->relation->oid != oid)
        self->last = map_get(&self->routes, MAP_KEY(oid));
    return self->last;
}

/* Whether the catalog, as last read, may be wrong about whose it is. */
static bool is_in_doubt(const struct router *self, const struct route *route)
{
    const struct relation *relation = route->relation;
    const struct plan *plan = route->table ? route->table->entry.plan : NULL;
    if (route->table == NULL)
        return self->owners.any_partitioned;
    return plan && plan->oid == relation->oid &&
           !(str_equal(plan->schema, relation->schema) && str_equal(plan->table, relation->name));
}

/* Whether it is newer than the last survey, or was gone by then. */
static bool is_unknown(const struct router *self, const struct route *route)
{
    return route->table == NULL && !map_get(&self->owners.listed, MAP_KEY(route->relation->oid));
}

static struct table *heir_of(const struct router *self, const struct route *route)
{
    struct table *current = map_get(&self->owners.current, MAP_KEY(route->relation->oid));
    return current == route->table ? NULL : current;
}

/* False while it waits for a survey. */
static bool resolve(struct router *self, struct route *route, bool has_rows)
{
    struct pipeline *pipeline = self->pipeline;
    uint64_t commit = self->change.position.commit;
    if (route->version == self->version && commit < route->valid_until)
        return true;
    route->version = 0; /* until its binding is made too */
    route->valid_until = UINT64_MAX;
    struct table *table = owners_find(&self->owners, route->relation, commit, &route->valid_until);
    route->table = table;
    if (is_in_doubt(self, route)) {
        if (route->survey == 0)
            route->survey = survey_soon(pipeline, self->change.xid);
        self->awaited_survey = route->survey;
        if (!survey_is_done(pipeline, route->survey))
            return false;
        if (is_unknown(self, route) && !route->hinted)
            partitions_mourn_dropped(pipeline, route->relation, &self->change.position);
        route->hinted |= table == NULL;
    }
    if (!has_rows)
        return true;

    const struct plan_part *part =
        table && table->entry.plan ? plan_part_find(table->entry.plan, route->relation->oid) : NULL;
    route->since = part ? part->since : 0;
    route->heir = heir_of(self, route);
    route->usable = part && table->planned && table->problem == NULL;
    if (route->usable) {
        partitions_note_used(table, route->relation->oid);
        binding_make(&route->binding, table->entry.plan, route->relation, commit);
        route->usable = binding_usable(&route->binding, table->entry.plan, commit);
        if (route->binding.valid_until < route->valid_until)
            route->valid_until = route->binding.valid_until;
    }
    /* A column may have been dropped, or a table added: neither need hold anything up. */
    if (!route->hinted &&
        (is_unknown(self, route) || (route->usable && route->binding.lacks_columns))) {
        route->hinted = true;
        survey_soon(pipeline, 0);
    }
    route->version = self->version;
    return true;
}

static bool is_patient(struct router *self, struct table *table)
{
    int64_t now = clock_steady();
    if (table->patient_until == 0)
        table->patient_until = now + STREAM_PATIENCE;
    if (now >= table->patient_until)
        return false;
    self->awaited_table = table;
    pipeline_nudge(self->pipeline, table->patient_until);
    return true;
}

static enum admission admit(struct router *self, struct table *table, const struct position *at)
{
    if (table == NULL || table->parked || position_compare(at, &table->high) <= 0)
        return SKIP;
    if (table->entry.born)
        return position_compare(at, &table->entry.birth) > 0 ? ADMIT : SKIP;
    if (copy_is_beginning(table) && is_patient(self, table))
        return WAIT;
    table->missed = at->commit;
    return SKIP;
}

/* The plan cannot take a change: have the catalog read again, with its shape in view. */
static enum admission hold_for_plan(struct router *self, const struct route *route)
{
    struct table *table = route->table;
    if (table->planned && !table->problem && table->observed == NULL) {
        table->observed = relation_copy(route->relation);
        table->observed_commit = self->change.position.commit;
        table->awaited_survey = survey_soon(self->pipeline, self->change.xid);
        table->patient_until = 0;
    }
    if (table->observed && !table->unsurveyed && is_patient(self, table))
        return WAIT;
    table_park(table);
    return SKIP;
}

/* Has the catalog read as of after this change, once. */
static enum admission vet(struct router *self, struct table *table)
{
    if (self->vetting_survey == 0)
        self->vetting_survey = survey_soon(self->pipeline, self->change.xid);
    self->awaited_survey = self->vetting_survey;
    if (!survey_is_done(self->pipeline, self->vetting_survey))
        return WAIT;
    if (!table->unsurveyed)
        return ADMIT;
    table_park(table);
    return SKIP;
}

/* A row that is sent as the root's stays in BigQuery if its partition came and went unseen. */
static enum admission vet_partition(struct router *self, struct table *table,
                                    const struct position *at)
{
    const struct route *leaf = self->described;
    const struct plan *plan = table->entry.plan;
    if (leaf == NULL || plan_part_find(plan, leaf->relation->oid) ||
        plan->options->keep_partition_drop || table_recopies(table, COPY_REBUILD, at))
        return ADMIT;
    enum admission admission = vet(self, table);
    if (admission == ADMIT)
        table_mend(table, COPY_REBUILD, at, "a partition came and went unseen");
    return admission;
}

/* Once a table is a partition of one that withholds values, its rows must not go to its own name.
 * All that the stream shows of an ATTACH is that the table is described again. */
static enum admission vet_attachment(struct router *self, const struct route *route,
                                     const struct position *at)
{
    struct table *table = route->table;
    const struct table *heir = route->heir;
    if (heir && heir->entry.plan && heir->entry.plan->oid != route->relation->oid &&
        !plan_is_partitioned(table->entry.plan) && shield_bars(table, heir))
        return SKIP;
    if (route->described && at->commit >= table->entry.plan->seen_lsn)
        VEC_EACH(parent, self->owners.shielded)
            if (shield_could_join(table, *parent))
                return vet(self, table);
    return ADMIT;
}

/* The catalog cannot show that a label was renamed before any survey saw it. */
static enum admission vet_labels(struct router *self, const struct route *route,
                                 const struct position *at)
{
    struct table *table = route->table;
    const struct plan *plan = table->entry.plan;
    const struct plan_column *column =
        plan->has_enums ? changes_find_strange_label(plan, &route->binding, &self->message) : NULL;
    if (column == NULL)
        return ADMIT;
    enum admission admission = at->commit < plan->seen_lsn ? ADMIT : vet(self, table);
    bool in_place = plan->storage == STORAGE_CDC && !plan->options->where &&
                    !plan_is_keyed_by(plan, (size_t)(column - plan->columns.items));
    if (admission == ADMIT)
        table_mend(table, in_place ? COPY_REFRESH : COPY_REBUILD, at, "an enum label was renamed");
    return admission;
}

static struct position next_position(const struct router *self, uint64_t lsn)
{
    struct position at = self->change.position;
    at.index = at.change == lsn ? at.index + INDEXES_PER_MESSAGE : 0;
    at.change = lsn;
    return at;
}

static bool refuse(struct router *self, const char *what)
{
    struct err err;
    err_set(&err, ERR_FAILED, "cannot follow the stream: it holds %s", what);
    pipeline_end(self->pipeline, &err);
    return false;
}

static bool take_row(struct router *self, uint64_t lsn)
{
    const struct message *message = &self->message;
    struct route *route = route_of(self, message->oid);
    size_t columns = route ? route->relation->columns.count : 0;
    if (route == NULL || (message->old.present && message->old.count != columns) ||
        (message->new.present && message->new.count != columns))
        return refuse(self, "a row that does not match its table's description");
    if (!resolve(self, route, true))
        return false;

    struct position at = next_position(self, lsn);
    enum admission admission = admit(self, route->table, &at);
    route->last = self->change;
    route->last.position = at;
    if (route->heir)
        partitions_admit_early(route->heir, message->oid, &route->last);
    if (admission == ADMIT && at.commit < route->since &&
        !partitions_admit_early(route->table, message->oid, &route->last))
        admission = SKIP;
    if (admission == ADMIT && !route->usable)
        admission = hold_for_plan(self, route);
    if (admission == ADMIT)
        admission = vet_attachment(self, route, &at);
    if (admission == ADMIT)
        admission = vet_partition(self, route->table, &at);
    if (admission == ADMIT)
        admission = vet_labels(self, route, &at);
    if (admission == WAIT)
        return false;
    self->described = NULL;
    self->vetting_survey = 0;
    self->change.position = at;
    if (admission == ADMIT) {
        route->described = false;
        route->table->high = at;
        changes_from_row(route->table, &route->binding, message, self->change, &self->space);
    }
    return true;
}

static bool take_truncate(struct router *self, uint64_t lsn)
{
    struct position at = next_position(self, lsn);
    VEC(struct table *) tables = {0};
    bool ready = true;
    VEC_EACH(oid, self->message.truncated) {
        struct route *route = route_of(self, *oid);
        ready = route ? resolve(self, route, false) && admit(self, route->table, &at) != WAIT
                      : refuse(self, "a truncate of a table that it has not described");
        if (!ready)
            break;
        if (route->table && (tables.count == 0 || tables.items[tables.count - 1] != route->table))
            *VEC_ADD(tables) = route->table;
    }
    if (ready) {
        self->described = NULL;
        self->change.position = at;
    }
    for (size_t i = 0; ready && i < tables.count; i++) {
        struct table *table = tables.items[i];
        bool admitted = admit(self, table, &at) == ADMIT;
        if (admitted && (!table->planned || table->problem))
            table_park(table);
        if (table->entry.plan && !table->parked)
            changes_from_truncate(table, &self->message, self->change, admitted);
    }
    free(tables.items);
    return ready;
}

static void advance(struct router *self, uint64_t lsn, int64_t time)
{
    struct progress *read = &self->pipeline->read;
    if (lsn > read->lsn)
        read->lsn = lsn;
    if (self->pulse.lsn != 0 && read->lsn >= self->pulse.lsn) {
        time = time > self->pulse.time ? time : self->pulse.time;
        self->pulse.lsn = 0;
    }
    if (time > read->time)
        read->time = time;
}

/* Under a replication origin, a commit has whatever time its session gave it: by default the year
 * 2000. A log is partitioned by this time, and searched by it after a crash. */
static int64_t commit_time(const struct pipeline *pipeline, int64_t claimed)
{
    int64_t now = pipeline->slot.time, read = pipeline->read.time;
    bool credible = claimed > (read ? read - HOUR : POSTGRES_EPOCH) &&
                    (claimed < now + DAY || claimed < clock_wall() + DAY);
    return credible ? claimed : read ? read : now;
}

bool router_take(struct router *self, uint64_t lsn, struct span bytes)
{
    struct pipeline *pipeline = self->pipeline;
    struct message *message = &self->message;
    struct err err;
    self->awaited_survey = 0;
    self->awaited_table = NULL;
    if (budget_spent(&pipeline->budget) || pipeline->phase != PHASE_RUNNING)
        return false;
    if (pgoutput_decode(bytes, message, &err) != 0) {
        pipeline_end(pipeline, &err);
        return false;
    }
    switch (message->kind) {
    case MESSAGE_BEGIN:
        self->in_transaction = true;
        self->change =
            (struct change){.position = {pipeline->header.era, message->commit_lsn, 0, 0},
                            .committed_at = commit_time(pipeline, message->time),
                            .xid = message->xid};
        return true;
    case MESSAGE_COMMIT:
        self->in_transaction = false;
        pipeline->last_commit_at = self->change.committed_at;
        advance(self, message->end_lsn, self->change.committed_at);
        return true;
    case MESSAGE_RELATION:
        take_relation(self, message->relation);
        message->relation = NULL;
        return true;
    case MESSAGE_IGNORED:
        return true;
    default:
        if (!self->in_transaction)
            return refuse(self, "a change outside a transaction");
        return message->kind == MESSAGE_ROW ? take_row(self, lsn) : take_truncate(self, lsn);
    }
}

void router_caught_up(struct router *self, uint64_t lsn)
{
    if (!self->in_transaction)
        advance(self, lsn, 0);
}

void router_note_pulse(struct router *self, uint64_t lsn, int64_t time)
{
    if (self->pulse.lsn == 0 || lsn <= self->pipeline->read.lsn)
        self->pulse = (struct progress){lsn, time};
    advance(self, 0, 0);
}

bool router_can_go_on(const struct router *self)
{
    const struct table *table = self->awaited_table;
    if (table && clock_steady() < table->patient_until &&
        (table->observed || copy_is_beginning(table))) {
        pipeline_nudge(self->pipeline, table->patient_until);
        return false;
    }
    return !budget_spent(&self->pipeline->budget) &&
           survey_is_done(self->pipeline, self->awaited_survey);
}

void router_plans_changed(struct router *self)
{
    self->version++;
}

void router_surveyed(struct router *self, const struct listing *listing)
{
    owners_rebuild(&self->owners, self->pipeline, listing);
    /* What a table did since it became a partition has gone to its own name. */
    VEC_EACH(relation, listing->relations) {
        const struct route *route = relation->parent ? route_of(self, relation->oid) : NULL;
        struct table *heir = route && route->table && route->last.xid ? heir_of(self, route) : NULL;
        if (heir)
            partitions_admit_early(heir, relation->oid, &route->last);
    }
    self->version++;
    if (self->charset == NULL)
        self->charset = charset_open(self->pipeline->server.encoding);
}

void router_reset(struct router *self)
{
    map_free(&self->routes, free_route);
    self->described = self->last = NULL;
    self->in_transaction = false;
    self->awaited_survey = 0;
    self->awaited_table = NULL;
}

struct router *router_new(struct pipeline *pipeline)
{
    struct router *self = MEM_NEW(struct router);
    self->pipeline = pipeline;
    self->version = 1;
    return self;
}

void router_free(struct router *self)
{
    router_reset(self);
    owners_free(&self->owners);
    charset_close(self->charset);
    message_free(&self->message);
    free(self->space.old);
    free(self->space.new);
    free(self);
}
