#include "deliver/batch.h"

#include <utlist.h>

#include "base/units.h"

/* Large enough that a request's own cost is small, and small enough to keep many in flight. */
static size_t full_size(const struct budget *budget)
{
    int64_t share = budget->limit < 2 * MIB ? 16 * KIB : budget->limit / 128;
    return (size_t)(share > MIB ? MIB : share) - 8 * KIB;
}

static void charge(struct batch *batch)
{
    size_t held = batch->rows.cap + sizeof *batch;
    if (held != batch->charged)
        budget_charge(batch->budget, (int64_t)held - (int64_t)batch->charged);
    batch->charged = held;
}

static struct batch *batch_new(struct row_format *format, struct budget *budget)
{
    struct batch *batch = MEM_NEW(struct batch);
    batch->format = row_format_ref(format);
    batch->budget = budget;
    return batch;
}

bool batch_is_full(const struct batch *batch)
{
    return batch->sealed || batch->rows.len >= full_size(batch->budget);
}

void batch_reserve(struct batch *batch)
{
    buf_reserve(&batch->rows, full_size(batch->budget) + 4 * KIB);
}

struct batch *batch_with_room(struct batch **list, struct row_format *format, struct budget *budget)
{
    if (*list && (*list)->prev->format == format && !batch_is_full((*list)->prev))
        return (*list)->prev;
    struct batch *batch = batch_new(format, budget);
    if (*list && (*list)->prev->rows.len >= full_size(budget))
        batch_reserve(batch);
    DL_APPEND(*list, batch);
    return batch;
}

void batch_grew(struct batch *batch)
{
    batch->count++;
    charge(batch);
}

void batch_free(struct batch *batch)
{
    budget_charge(batch->budget, -(int64_t)batch->charged);
    buf_free(&batch->rows);
    row_format_unref(batch->format);
    struct claim *claim = batch->claim;
    free(batch);
    claim_unref(claim);
}

void batches_free(struct batch **list)
{
    while (*list) {
        struct batch *batch = *list;
        DL_DELETE(*list, batch);
        batch_free(batch);
    }
}

void batches_claim(struct batch *list, struct claim *claim)
{
    struct batch *batch;
    DL_FOREACH(list, batch) {
        batch->sealed = true;
        batch->claim = claim_ref(claim);
    }
}

void batch_filter(struct batch *batch, bool (*keep)(void *context, size_t index, struct span row),
                  void *context)
{
    struct span rest = buf_span(&batch->rows);
    size_t index = 0;
    batch->rows.len = batch->count = 0;
    const char *start = rest.data;
    for (struct wire_field row; wire_next(&rest, &row); start = rest.data) {
        if (!keep(context, index++, row.bytes))
            continue;
        memmove(batch->rows.data + batch->rows.len, start, (size_t)(rest.data - start));
        batch->rows.len += (size_t)(rest.data - start);
        batch->count++;
    }
}

void batch_set_rows(struct batch *batch, struct buf rows, size_t count)
{
    buf_free(&batch->rows);
    batch->rows = rows;
    batch->count = count;
    batch->sealed = true;
    charge(batch);
}

void batch_keep_first(struct batch *batch)
{
    struct span rest = buf_span(&batch->rows);
    struct wire_field row;
    struct buf first = {0};
    size_t count = wire_next(&rest, &row);
    buf_add(&first, batch->rows.data, batch->rows.len - rest.len);
    batch_set_rows(batch, first, count);
}

struct batch *batch_split(struct batch *batch)
{
    struct batch *second = batch_new(batch->format, batch->budget);
    struct span rest = buf_span(&batch->rows);
    struct wire_field row;
    for (size_t i = 0; i < batch->count / 2; i++)
        wire_next(&rest, &row);
    buf_add(&second->rows, rest.data, rest.len);
    second->count = batch->count - batch->count / 2;
    second->claim = claim_ref(batch->claim);
    batch->rows.len -= rest.len;
    batch->count /= 2;
    batch->sealed = second->sealed = true;
    charge(second);
    return second;
}

struct position batch_last_position(const struct batch *batch)
{
    struct span rest = buf_span(&batch->rows), last = {0};
    for (struct wire_field row; wire_next(&rest, &row);)
        last = row.bytes;
    struct position position = {0};
    if (last.data)
        position_read(last.data + ROW_SEQ_AT, &position);
    return position;
}

struct buf *reject_list_room(void *context)
{
    struct reject_list *list = context;
    struct batch *batch = batch_with_room(&list->batches, list->format, list->budget);
    batch->count++;
    return &batch->rows;
}

struct batch *reject_list_take(struct reject_list *list)
{
    struct batch *batches = list->batches, *batch;
    list->batches = NULL;
    DL_FOREACH(batches, batch)
        charge(batch);
    return batches;
}
