#include "base/map.h"

#include <xxhash.h>

#define HASH_FUNCTION(key, len, hash) ((hash) = (unsigned)XXH3_64bits(key, len))
#include <uthash.h>

struct map_item {
    UT_hash_handle hh;
    void *value;
    char key[];
};

static struct map_item *find(const struct map *map, struct span key)
{
    struct map_item *item;
    HASH_FIND(hh, map->items, key.data, key.len, item);
    return item;
}

void *map_get(const struct map *map, struct span key)
{
    struct map_item *item = find(map, key);
    return item ? item->value : NULL;
}

void *map_put(struct map *map, struct span key, void *value)
{
    struct map_item *item = find(map, key);
    if (item == NULL) {
        item = mem_zalloc(sizeof *item + key.len);
        memcpy(item->key, key.data, key.len);
        HASH_ADD(hh, map->items, key, key.len, item);
    }
    void *replaced = item->value;
    item->value = value;
    return replaced;
}

void map_free(struct map *map, void (*free_value)(void *))
{
    struct map_item *item = map->items;
    HASH_CLEAR(hh, map->items);
    while (item) {
        struct map_item *next = item->hh.next;
        if (free_value && item->value)
            free_value(item->value);
        free(item);
        item = next;
    }
}

uint64_t hash_text(uint64_t seed, const char *text)
{
    return XXH3_64bits_withSeed(text ? text : "", text ? strlen(text) + 1 : 0, seed);
}

uint64_t hash_span(struct span bytes)
{
    return XXH3_64bits(bytes.data, bytes.len);
}
