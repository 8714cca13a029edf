#include "config/suggest.h"

#include <ctype.h>
#include <stdio.h>
#include <sys/param.h>

#define LONGEST_WORD 40

static int fold(char c)
{
    return c == '-' ? '_' : tolower((unsigned char)c);
}

bool word_equal(const char *a, const char *b)
{
    while (*a && fold(*a) == fold(*b))
        a++, b++;
    return *a == '\0' && *b == '\0';
}

/* Edit distance, in which swapping two neighbours is one edit. */
static size_t count_slips(const char *a, size_t a_len, const char *b, size_t b_len)
{
    size_t cost[LONGEST_WORD + 1][LONGEST_WORD + 1];
    for (size_t i = 0; i <= a_len; i++) {
        for (size_t j = 0; j <= b_len; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            size_t best = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
            best = MIN(best, cost[i - 1][j - 1] + (fold(a[i - 1]) != fold(b[j - 1])));
            if (i > 1 && j > 1 && fold(a[i - 1]) == fold(b[j - 2]) &&
                fold(a[i - 2]) == fold(b[j - 1]))
                best = MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    }
    return cost[a_len][b_len];
}

void suggestion_consider(struct suggestion *suggestion, const char *candidate)
{
    size_t word_len = strlen(suggestion->word);
    size_t candidate_len = strlen(candidate);
    if (word_len > LONGEST_WORD || candidate_len > LONGEST_WORD)
        return;
    size_t distance = count_slips(suggestion->word, word_len, candidate, candidate_len);
    bool is_part = MIN(word_len, candidate_len) >= 4 && (strcasestr(candidate, suggestion->word) ||
                                                         strcasestr(suggestion->word, candidate));
    if (distance > MAX(word_len, candidate_len) / 3 && !is_part)
        return;
    if (suggestion->best == NULL || distance < suggestion->distance) {
        suggestion->best = candidate;
        suggestion->distance = distance;
    }
}

bool may_hold_password(const char *text)
{
    const char *colon = strchr(text, ':');
    const char *password = strcasestr(text, "password");
    return (colon && strchr(colon, '@')) || (password && strpbrk(password, "=:"));
}

struct shown shown(const char *text)
{
    struct shown out;
    if (may_hold_password(text))
        return (struct shown){"..."};
    int room = sizeof out.text - sizeof "...";
    snprintf(out.text, sizeof out.text, "%.*s%s", room, text,
             strlen(text) > (size_t)room ? "..." : "");
    return out;
}
