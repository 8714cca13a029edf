/* Not getopt_long(), which takes any unique prefix of a flag, so that a new setting could change
 * what an old command line means. */
#include "config/invocation.h"

#include "config/commands.h"
#include "config/options.h"
#include "config/suggest.h"

struct parser {
    char **rest; /* the arguments not yet taken */
    char **end;
    struct invocation *invocation;
    struct strings words;    /* the command and its tables */
    struct strings switches; /* flags that only some commands take */
    bool wants_help, wants_version;
    struct err *err;
};

static bool is_general(const char *flag, int which)
{
    return str_equal(flag, general_flags[which].letter) ||
           str_equal(flag, general_flags[which].flag);
}

static const struct command_switch *find_switch(const struct command_spec *spec, const char *flag)
{
    SWITCHES_EACH(item, spec)
        if (word_equal(item->flag, flag))
            return item;
    return NULL;
}

static const struct command_spec *command_with_switch(const char *flag)
{
    COMMANDS_EACH(spec)
        if (find_switch(spec, flag))
            return spec;
    return NULL;
}

static int refuse_flag(const char *flag, struct err *err)
{
    struct suggestion nearest = {.word = flag + strspn(flag, "-")};
    const struct option_spec *for_one_table = option_find(nearest.word, true);
    for (int i = 0; i < GENERAL_FLAGS; i++)
        suggestion_consider(&nearest, general_flags[i].flag + 2);
    COMMANDS_EACH(spec)
        SWITCHES_EACH(item, spec)
            suggestion_consider(&nearest, item->flag + 2);
    OPTIONS_EACH(option)
        if (option_applies(option, false))
            suggestion_consider(&nearest, option->name);
    err_set(err, ERR_USAGE, "unknown flag %s", shown(flag).text);
    if (for_one_table && for_one_table->scope == SCOPE_OVERRIDE)
        return err_hint(err, "Set \"%s\" under a table in \"overrides\".", for_one_table->name);
    if (nearest.best)
        return err_hint(err, "Did you mean %s?", option_flag(nearest.best).text);
    return err_hint(err, "\"pgbq --help\" lists the flags.");
}

static void store_setting(struct pairs *flags, const struct option_spec *option, const char *value)
{
    const char *earlier = option_is_collection(option) ? pairs_get(flags, option->name) : NULL;
    char *joined = earlier ? str_printf("%s,%s", earlier, value) : str_dup(value);
    pairs_set(flags, option->name, joined);
    free(joined);
}

/* option is NULL for --config. */
static int take_value(struct parser *parser, const struct option_spec *option, const char *flag,
                      const char *value)
{
    if (value == NULL && parser->rest < parser->end && !str_starts_with(*parser->rest, "--"))
        value = *parser->rest++;
    if (value == NULL || (option == NULL && *value == '\0')) {
        err_set(parser->err, ERR_USAGE, "%s needs a value", flag);
        return err_hint(parser->err, "Write %s %s.", flag, option ? option->form : "FILE");
    }
    /* The second would silently take the place of the first, and of what that keeps out. */
    if (option ? option->kind == OPTION_OVERRIDES &&
                     pairs_get(&parser->invocation->flags, option->name)
               : parser->invocation->config_file != NULL) {
        err_set(parser->err, ERR_USAGE, "%s is given twice", flag);
        return err_hint(parser->err, "Join the two.");
    }
    if (option)
        store_setting(&parser->invocation->flags, option, value);
    else
        str_set(&parser->invocation->config_file, value);
    return 0;
}

/* value is what followed "=", or NULL. */
static int take_flag(struct parser *parser, const char *flag, const char *value)
{
    const struct option_spec *option =
        str_starts_with(flag, "--") ? option_find(flag + 2, false) : NULL;
    if (option || is_general(flag, GENERAL_CONFIG))
        return take_value(parser, option, flag, value);
    if (is_general(flag, GENERAL_HELP))
        parser->wants_help = true;
    else if (is_general(flag, GENERAL_VERSION))
        parser->wants_version = true;
    else if (command_with_switch(flag))
        strings_add(&parser->switches, flag);
    else
        return refuse_flag(flag, parser->err);
    return value ? err_set(parser->err, ERR_USAGE, "%s takes no value", flag) : 0;
}

static int take_arguments(struct parser *parser)
{
    for (bool flags_ended = false; parser->rest < parser->end;) {
        const char *argument = *parser->rest++;
        if (flags_ended || argument[0] != '-') {
            strings_add(&parser->words, argument);
        } else if (str_equal(argument, "--")) {
            flags_ended = true;
        } else {
            const char *equals = strchrnul(argument, '=');
            char *flag = str_ndup(argument, (size_t)(equals - argument));
            int rc = take_flag(parser, flag, *equals ? equals + 1 : NULL);
            free(flag);
            if (rc != 0)
                return -1;
        }
    }
    return 0;
}

static const struct command_spec *find_command(const char *name, struct err *err)
{
    struct suggestion nearest = {.word = name};
    COMMANDS_EACH(spec) {
        if (str_equal(spec->name, name))
            return spec;
        suggestion_consider(&nearest, spec->name);
    }
    err_set(err, ERR_USAGE, "unknown command \"%s\"", shown(name).text);
    if (nearest.best)
        err_hint(err, "Did you mean \"%s\"?", nearest.best);
    else
        err_hint(err, "\"pgbq --help\" lists the commands.");
    return NULL;
}

static int set_switches(struct parser *parser, const struct command_spec *spec)
{
    VEC_EACH(flag, parser->switches) {
        const struct command_switch *item = find_switch(spec, *flag);
        if (item == NULL) {
            err_set(parser->err, ERR_USAGE, "%s does not take %s", spec->name, *flag);
            return err_hint(parser->err, "It belongs to \"pgbq %s\".",
                            command_with_switch(*flag)->name);
        }
        *((bool *)parser->invocation + item->offset) = true;
    }
    return 0;
}

static int set_tables(struct parser *parser, const struct command_spec *spec)
{
    struct invocation *invocation = parser->invocation;
    struct err *err = parser->err;
    /* Not quoted: it may be the rest of a connection string that the shell has split. */
    if (parser->words.count > 1 && *spec->arguments == '\0') {
        err_set(err, ERR_USAGE, "%s takes flags only, but got %zu other argument%s", spec->name,
                parser->words.count - 1, parser->words.count == 2 ? "" : "s");
        return err_hint(err, "Name the file with --config and tables with --tables a,b. Put "
                             "quotes around a value that holds a space or a *.");
    }
    for (size_t i = 1; i < parser->words.count; i++) {
        struct table_pattern *pattern = pattern_parse(parser->words.items[i], err);
        if (pattern == NULL) {
            err->kind = ERR_USAGE;
            return -1;
        }
        pattern_free(pattern);
        strings_add(&invocation->tables, parser->words.items[i]);
    }
    if (spec->command == COMMAND_RESYNC && invocation->all == (invocation->tables.count > 0)) {
        err_set(err, ERR_USAGE, "resync needs either tables or --all");
        return err_hint(err, "Write \"pgbq resync public.orders\" or \"pgbq resync --all\".");
    }
    return 0;
}

static int interpret(struct parser *parser)
{
    struct invocation *invocation = parser->invocation;
    const char *name = parser->words.count > 0 ? parser->words.items[0] : NULL;
    if (parser->wants_version || str_equal(name, "version")) {
        invocation->command = COMMAND_VERSION;
        return 0;
    }
    if (str_equal(name, "help")) {
        parser->wants_help = true;
        name = parser->words.count > 1 ? parser->words.items[1] : NULL;
    }
    if (name == NULL) {
        if (parser->wants_help)
            return 0;
        err_set(parser->err, ERR_USAGE, "no command given");
        return err_hint(parser->err, "\"pgbq --help\" lists the commands.");
    }
    const struct command_spec *spec = find_command(name, parser->err);
    if (spec == NULL)
        return -1;
    if (parser->wants_help) {
        invocation->help_topic = spec->command;
        return 0;
    }
    invocation->command = spec->command;
    return set_switches(parser, spec) == 0 ? set_tables(parser, spec) : -1;
}

int invocation_parse(int argc, char **argv, struct invocation *invocation, struct err *err)
{
    *invocation = (struct invocation){.command = COMMAND_HELP, .help_topic = COMMAND_HELP};
    struct parser parser = {
        .rest = argv + 1, .end = argv + argc, .invocation = invocation, .err = err};
    int rc = take_arguments(&parser) == 0 ? interpret(&parser) : -1;
    strings_free(&parser.words);
    strings_free(&parser.switches);
    if (rc != 0)
        invocation_free(invocation);
    return rc;
}

void invocation_free(struct invocation *invocation)
{
    strings_free(&invocation->tables);
    str_set(&invocation->config_file, NULL);
    pairs_free(&invocation->flags);
}
