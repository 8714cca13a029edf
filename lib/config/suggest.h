/* suggest.h: help with what the user mistyped. */
#pragma once

#include "base/mem.h"

/* Finds the candidate nearest to a word. Start from {.word = ...}. */
struct suggestion {
    const char *word;
    const char *best; /* NULL while no candidate is near enough */
    size_t distance;  /* typing slips between the two */
};

void suggestion_consider(struct suggestion *suggestion, const char *candidate);

/* Equal but for case, and for "-" against "_". */
bool word_equal(const char *a, const char *b);

bool may_hold_password(const char *text);

/* The user's text for a message: cut short, and withheld if it may hold a password. */
struct shown {
    char text[136];
};
struct shown shown(const char *text);
