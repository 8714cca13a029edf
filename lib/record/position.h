/* position.h: where a change stands in the source's history. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A copied row has the copy's LSN as commit and its chunk's number as change, which sorts it
 * before any change of a transaction that commits there. */
struct position {
    uint32_t era; /* raised by every gap, since LSNs can repeat after one */
    uint64_t commit;
    uint64_t change;
    uint32_t index; /* among the changes that share an LSN */
};

/* Fixed-width hex, so that the text sorts as the position does. */
enum {
    POSITION_TEXT_LEN = 4 + 1 + 16 + 1 + 16 + 1 + 8
};

static inline int position_compare(const struct position *a, const struct position *b)
{
    if (a->era != b->era)
        return a->era < b->era ? -1 : 1;
    if (a->commit != b->commit)
        return a->commit < b->commit ? -1 : 1;
    if (a->change != b->change)
        return a->change < b->change ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

/* Whether a transaction got its ID after another. It may still have committed first. */
static inline bool xid_follows(uint32_t xid, uint32_t other)
{
    return (int32_t)(xid - other) > 0;
}

/* Writes POSITION_TEXT_LEN bytes and no terminator. */
void position_write(const struct position *position, char *out);
/* Reads POSITION_TEXT_LEN bytes. */
bool position_read(const char *text, struct position *position);

struct position_text {
    char text[POSITION_TEXT_LEN + 1];
};

struct position_text position_text(const struct position *position);
/* As PostgreSQL spells it. Text that is no LSN parses as 0. */
struct position_text lsn_text(uint64_t lsn);
uint64_t lsn_parse(const char *text);
