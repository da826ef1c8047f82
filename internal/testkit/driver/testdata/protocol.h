/* The C driver's requests and replies. See ../doc.go. */
#include <chubby.h>
#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_FIELDS = 12, MAX_STEPS = 8, MAX_NAMES = 300 };

typedef struct {
    const char *key;
    char *value;
    size_t length;
} field;

/* A call or a step, with its arguments up to one without a key. */
typedef struct {
    const char *name;
    field fields[MAX_FIELDS + 1];
} arguments;

typedef struct {
    char *line;
    size_t id, on;
    arguments call, steps[MAX_STEPS];
    size_t step_count;
    FILE *reply; /* its fields */
} request;

static void require(int condition, const char *what) {
    if (!condition) {
        fprintf(stderr, "driver: %s\n", what);
        abort();
    }
}

/* Decodes a key=value word in place. */
static field decode(char *word) {
    field f = {word, strchr(word, '='), 0};
    *f.value++ = '\0';
    for (const char *from = f.value; *from;) {
        char byte = *from++;
        if (byte == '%') {
            const char digits[] = {from[0], from[1], '\0'};
            byte = (char)strtol(digits, NULL, 16);
            from += 2;
        }
        f.value[f.length++] = byte;
    }
    f.value[f.length] = '\0';
    return f;
}

static void parse(request *q) {
    arguments *a = &q->call;
    size_t count = 0;
    char *rest;
    q->id = strtoul(q->line, &rest, 10);
    q->on = strtoul(rest, &rest, 10);
    for (char *word = strtok_r(rest, " \n", &rest); word; word = strtok_r(NULL, " \n", &rest)) {
        if (!a->name) {
            a->name = word;
        } else if (strcmp(word, ";") == 0) {
            require(q->step_count < MAX_STEPS, "too many steps");
            a = &q->steps[q->step_count++];
            count = 0;
        } else {
            require(count < MAX_FIELDS, "too many arguments");
            a->fields[count++] = decode(word);
        }
    }
}

/* An absent argument has the value NULL. */
static field get(const arguments *a, const char *key) {
    const field *f = a->fields;
    while (f->key && strcmp(f->key, key) != 0) f++;
    return *f;
}

static char *text(const arguments *a, const char *key) { return get(a, key).value; }

static int64_t number(const arguments *a, const char *key, int64_t absent) {
    return text(a, key) ? (int64_t)strtoull(text(a, key), NULL, 10) : absent;
}

static uint32_t flag(const arguments *a, const char *key, uint32_t bit) {
    return text(a, key) && strcmp(text(a, key), "true") == 0 ? bit : 0;
}

static int is(const arguments *a, const char *call) { return strcmp(a->name, call) == 0; }

static const char *const *list(const arguments *a, const char *key, const char *names[MAX_NAMES]) {
    char *rest, *all = text(a, key);
    if (!all) return NULL;
    for (size_t i = 0; (names[i] = strtok_r(i ? NULL : all, ",", &rest)); i++)
        require(i + 1 < MAX_NAMES, "too many names");
    return names;
}

static void put_bytes(request *q, const char *key, const char *bytes, size_t length) {
    fprintf(q->reply, " %s=", key);
    for (size_t i = 0; i < length; i++) {
        unsigned char byte = (unsigned char)bytes[i];
        if (isalnum(byte))
            fputc(byte, q->reply);
        else
            fprintf(q->reply, "%%%02x", byte);
    }
}

static void put(request *q, const char *key, const char *value) { put_bytes(q, key, value, strlen(value)); }
static void put_flag(request *q, const char *key, int value) { put(q, key, value ? "true" : "false"); }

static void put_number(request *q, const char *key, uint64_t value) {
    fprintf(q->reply, " %s=%" PRIu64, key, value);
}

static void put_each(request *q, const char *key, const char *const *values) {
    while (*values) put(q, key, *values++);
}

static void put_metadata(request *q, const chubby_metadata *m) {
    put_number(q, "instance", m->instance);
    put_number(q, "generation", m->generation);
    put_number(q, "acl_generation", m->acl_generation);
    put_number(q, "size", m->size);
    put_number(q, "checksum", m->checksum);
    put_flag(q, "is_dir", m->is_dir);
    put_flag(q, "ephemeral", m->ephemeral);
}

static void put_request(request *q, const chubby_request *r) {
    put_number(q, "session", r->session);
    put_number(q, "token", r->token);
    put(q, "principal", r->principal);
    put(q, "host", r->host);
    put_number(q, "pid", r->pid);
    put_bytes(q, "note", r->note, r->note_length);
    put_number(q, "since", (uint64_t)r->since_unix_ms / 1000);
    put_flag(q, "shared", r->shared);
    put_number(q, "limit", r->limit);
    put_flag(q, "broken", r->broken);
}
