/* token_source.c: reading and checking a credentials file. */
#include <openssl/err.h>
#include <openssl/pem.h>

#include "base/file.h"
#include "base/units.h"
#include "bigquery/token.h"
#include "net/url.h"

#define MAX_FILE_SIZE MIB
#define OAUTH_URL "https://oauth2.googleapis.com/token"
#define EXCHANGE_URL "https://sts.googleapis.com/v1/token"
#define IMPERSONATION_URL "service_account_impersonation_url"
#define METADATA_HOST "metadata.google.internal"

const char *token_field(const json_t *object, const char *name)
{
    const char *text = json_string_value(json_object_get(object, name));
    return text && *text ? text : NULL;
}

int token_read_file(const char *path, struct buf *out, struct err *err)
{
    out->len = 0;
    if (file_read(path, MAX_FILE_SIZE, out, err) != 0)
        return -1;
    if (str_starts_with(buf_str(out), "\xef\xbb\xbf")) {
        out->len -= 3;
        memmove(out->data, out->data + 3, out->len);
    }
    return 0;
}

static int require(const json_t *object, const char *name, struct err *err)
{
    return token_field(object, name) ? 0 : err_set(err, ERR_CONFIG, "it has no \"%s\"", name);
}

static int take_url(struct token_source *source, const char *name, const char *fallback,
                    struct err *err)
{
    const char *url = token_field(source->file, name);
    if (url == NULL && fallback == NULL)
        return require(source->file, name, err);
    source->url = str_dup(url ? url : fallback);
    struct origin origin;
    if (origin_parse(source->url, &origin, err) != 0)
        return err_wrap(err, "\"%s\"", name);
    origin_free(&origin);
    if (!url_is_https(source->url))
        return err_set(err, ERR_CONFIG,
                       "\"%s\" is not https://, so a secret would travel in clear text", name);
    return 0;
}

static int read_service_account(struct token_source *source, struct err *err)
{
    source->kind = TOKEN_SERVICE_ACCOUNT;
    if (require(source->file, "client_email", err) != 0 ||
        require(source->file, "private_key", err) != 0)
        return -1;
    source->account = str_dup(token_field(source->file, "client_email"));
    BIO *pem = BIO_new_mem_buf(token_field(source->file, "private_key"), -1);
    /* With no passphrase at all, OpenSSL would prompt for one. */
    source->key = PEM_read_bio_PrivateKey(pem, NULL, NULL, "");
    BIO_free(pem);
    ERR_clear_error();
    if (source->key == NULL || !EVP_PKEY_is_a(source->key, "RSA"))
        return err_set(err, ERR_CONFIG, "\"private_key\" is not an RSA key in PEM form");
    return take_url(source, "token_uri", OAUTH_URL, err);
}

static int read_user(struct token_source *source, struct err *err)
{
    source->kind = TOKEN_USER;
    if (require(source->file, "client_id", err) != 0 ||
        require(source->file, "client_secret", err) != 0 ||
        require(source->file, "refresh_token", err) != 0)
        return -1;
    return take_url(source, "token_uri", OAUTH_URL, err);
}

/* Other clouds hand out their identity tokens over plain HTTP, but never across a network. */
static int check_subject_url(const char *url, struct err *err)
{
    struct origin origin;
    if (origin_parse(url, &origin, err) != 0)
        return err_wrap(err, "\"credential_source\"");
    bool safe = origin.tls || str_equal(origin.host, "localhost") ||
                str_equal(origin.host, METADATA_HOST) || origin_in_range(&origin, "127.0.0.0/8") ||
                origin_in_range(&origin, "::1") || origin_in_range(&origin, "169.254.0.0/16");
    origin_free(&origin);
    if (!safe)
        return err_set(
            err, ERR_CONFIG,
            "the URL in \"credential_source\" is neither https:// nor local, so a secret "
            "would travel in clear text");
    return 0;
}

static int read_external(struct token_source *source, struct err *err)
{
    source->kind = TOKEN_EXTERNAL;
    const json_t *subject = json_object_get(source->file, "credential_source");
    const json_t *format = json_object_get(subject, "format");
    const char *url = token_field(subject, "url");
    if (json_object_get(subject, "environment_id") || !(url || token_field(subject, "file"))) {
        err_set(err, ERR_CONFIG, "its \"credential_source\" is neither a file nor a plain URL");
        return err_hint(err, "AWS, executable and certificate sources are not supported. Have the "
                             "identity token written to a file, and name that file instead.");
    }
    if (require(source->file, "audience", err) != 0 ||
        require(source->file, "subject_token_type", err) != 0 ||
        (url && check_subject_url(url, err) != 0))
        return -1;
    if (str_equal(token_field(format, "type"), "json") &&
        require(format, "subject_token_field_name", err) != 0)
        return -1;
    return take_url(source, "token_url", EXCHANGE_URL, err);
}

static struct token_source *new_source(json_t *file)
{
    struct token_source *source = MEM_NEW(struct token_source);
    source->file = json_incref(file);
    return source;
}

static int read_impersonation(struct token_source *source, struct err *err)
{
    source->kind = TOKEN_IMPERSONATED;
    if (take_url(source, IMPERSONATION_URL, NULL, err) != 0)
        return -1;
    const char *account = strrchr(source->url, '/') + 1;
    source->account = str_ndup(account, strcspn(account, ":"));
    return 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the file's nesting, which jansson bounds */
static int read_source(struct token_source *source, struct err *err)
{
    const char *type = token_field(source->file, "type");
    const char *universe = token_field(source->file, "universe_domain");
    if (universe && !str_equal(universe, "googleapis.com"))
        return err_set(err, ERR_CONFIG,
                       "its \"universe_domain\" is \"%s\", and only googleapis.com is supported",
                       universe);
    if (str_equal(type, "service_account"))
        return read_service_account(source, err);
    if (str_equal(type, "authorized_user"))
        return read_user(source, err);
    if (str_equal(type, "external_account")) {
        if (token_field(source->file, IMPERSONATION_URL) == NULL)
            return read_external(source, err);
        source->caller = new_source(source->file);
        return read_external(source->caller, err) != 0 ? -1 : read_impersonation(source, err);
    }
    if (str_equal(type, "impersonated_service_account")) {
        source->caller = new_source(json_object_get(source->file, "source_credentials"));
        if (read_source(source->caller, err) != 0)
            return err_wrap(err, "\"source_credentials\"");
        return read_impersonation(source, err);
    }
    return err_set(err, ERR_CONFIG,
                   "its \"type\" is not service_account, authorized_user, external_account or "
                   "impersonated_service_account");
}

struct token_source *token_source_load(const char *path, struct err *err)
{
    struct buf text = {0};
    json_t *file = NULL;
    if (token_read_file(path, &text, err) == 0) {
        json_error_t problem;
        file = json_loadb(text.data, text.len, 0, &problem);
        /* The parser's own message quotes the file. */
        if (file == NULL)
            err_set(err, ERR_CONFIG, "it is not valid JSON, at line %d", problem.line);
    }
    buf_wipe(&text);
    if (file == NULL)
        return NULL;
    struct token_source *source = new_source(file);
    json_decref(file);
    if (read_source(source, err) == 0)
        return source;
    token_source_free(source);
    return NULL;
}

struct token_source *token_source_metadata(void)
{
    const char *host = getenv("GCE_METADATA_HOST");
    struct token_source *source = new_source(NULL);
    source->kind = TOKEN_METADATA;
    source->url = str_printf("http://%s/computeMetadata/v1/instance/service-accounts/default/token",
                             host && *host ? host : METADATA_HOST);
    return source;
}

void token_source_free(struct token_source *source)
{
    while (source) {
        struct token_source *caller = source->caller;
        json_decref(source->file);
        EVP_PKEY_free(source->key);
        free(source->url);
        free(source->account);
        free(source);
        source = caller;
    }
}
