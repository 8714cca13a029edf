/* map.h: a hash map from bytes to borrowed pointers. A zeroed map is empty. */
#pragma once

#include "base/buf.h"

struct map {
    struct map_item *items;
};

void *map_get(const struct map *map, struct span key);
/* The key is copied. Returns the value that it replaces, or NULL. */
void *map_put(struct map *map, struct span key, void *value);
/* free_value may be NULL. */
void map_free(struct map *map, void (*free_value)(void *));

/* The bytes of a variable, as a key. */
#define MAP_KEY(variable) ((struct span){(const char *)&(variable), sizeof(variable)})

/* Folds text (or NULL) into a running fingerprint. Stored state relies on it never changing. */
uint64_t hash_text(uint64_t seed, const char *text);
uint64_t hash_span(struct span bytes);
