#include "programs/mcp/server.h"

#include <ctype.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/files.h"
#include "lib/base/text.h"
#include "programs/cli/output.h"
#include "programs/mcp/calls.h"

#define FINAL_TIMEOUT (5 * SECOND)

enum {
    PARSE_ERROR = -32700,
    INVALID_REQUEST = -32600,
    NO_SUCH_METHOD = -32601,
    INVALID_PARAMS = -32602,
};

/* Takes the value. */
static void send_message(json_t *id, const char *key, json_t *value)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    json_auto_t *message = json_pack("{ss sO? so}", "jsonrpc", "2.0", "id", id, key, value);
    autofree char *text = json_dumps(message, JSON_COMPACT);
    autofree char *line = xformat("%s\n", text);
    pthread_mutex_lock(&lock);
    write_all(STDOUT_FILENO, line, strlen(line)); /* a client that has gone closes stdin too */
    pthread_mutex_unlock(&lock);
}

static void send_result(json_t *id, json_t *result)
{
    send_message(id, "result", result);
}

static void send_error(json_t *id, int code, const char *message)
{
    send_message(id, "error", json_pack("{si ss}", "code", code, "message", message));
}

static json_t *introduce(const struct session_options *options, const json_t *params)
{
    static const char *const versions[] = {"2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"};
    const char *asked = json_string_value(json_object_get(params, "protocolVersion"));
    const char *version = versions[0];
    for (size_t i = 0; asked && i < ARRAY_SIZE(versions); i++)
        version = strcmp(asked, versions[i]) == 0 ? versions[i] : version;

    autofree char *rules = text_join(strv_items(&options->allow));
    autofree char *instructions =
        xformat("These tools act in one isolated Linux sandbox, which is discarded when this connection "
                "ends. Relative "
                "paths start at its working directory. %s%s%s",
                rules[0] ? "The network is closed, but for: "
                         : "The network is closed, but for what its operator grants to every sandbox",
                rules, ". You cannot open more of it.");
    return json_pack("{ss s{s{}} s{ss ss} so}", "protocolVersion", version, "capabilities", "tools",
                     "serverInfo", "name", "warmcell", "version", WARMCELL_VERSION, "instructions",
                     json_bytes(instructions, strlen(instructions)));
}

static void answer(const struct session_options *options, const char *method, json_t *id, json_t *params)
{
    const struct tool *tool = tool_find(json_string_value(json_object_get(params, "name")));
    if (strcmp(method, "initialize") == 0)
        send_result(id, introduce(options, params));
    else if (strcmp(method, "ping") == 0)
        send_result(id, json_object());
    else if (strcmp(method, "tools/list") == 0)
        send_result(id, json_pack("{so}", "tools", tools_describe()));
    else if (strcmp(method, "tools/call") != 0)
        send_error(id, NO_SUCH_METHOD, "there is no such method");
    else if (!tool)
        send_error(id, INVALID_PARAMS, "there is no such tool; tools/list names them");
    else
        calls_start(options, tool, id, json_object_get(params, "arguments"), send_result);
}

/* The second hex digit of an escaped surrogate at `text`, in lower case, or 0. */
static int surrogate_at(const char *text)
{
    bool is_one = text[0] == '\\' && strncasecmp(text + 1, "ud", 2) == 0 &&
                  strspn(text + 3, "0123456789abcdefABCDEF") >= 3;
    return is_one && tolower(text[3]) >= '8' ? tolower(text[3]) : 0;
}

/* JavaScript writes half of an emoji that was cut, and jansson would refuse the whole request for it. */
static void replace_lone_surrogates(char *text)
{
    for (; (text = strchr(text, '\\')) && text[1]; text += 2) {
        int digit = surrogate_at(text);
        if (digit && digit < 'c' && surrogate_at(text + 6) >= 'c')
            text += 6;
        else if (digit)
            memcpy(text + 2, (const char[]){'f', 'f', 'f', 'd'}, 4);
    }
}

static void handle(const struct session_options *options, char *line, size_t length)
{
    replace_lone_surrogates(line);
    json_error_t error;
    json_auto_t *message = json_loadb(line, length, JSON_ALLOW_NUL | JSON_DECODE_ANY, &error);
    const char *method = json_string_value(json_object_get(message, "method"));
    json_t *id = json_object_get(message, "id");
    json_t *params = json_object_get(message, "params");
    bool has_id = json_is_string(id) || json_is_number(id);
    if (!message)
        send_error(NULL, PARSE_ERROR, "the line is not JSON in UTF-8");
    else if (!method && (json_object_get(message, "result") || json_object_get(message, "error")))
        return; /* a response, though we ask nothing */
    else if (!method || (id && !has_id))
        send_error(has_id ? id : NULL, INVALID_REQUEST, "a request is an object with a method and an id");
    else if (id)
        answer(options, method, id, params);
    else if (strcmp(method, "notifications/cancelled") == 0)
        calls_cancel(json_object_get(params, "requestId"));
}

void mcp_serve(const struct session_options *options)
{
    signal(SIGPIPE, SIG_IGN);
    json_object_seed(0);
    autofree char *line = NULL;
    size_t capacity = 0;
    for (ssize_t length = 0; (length = getline(&line, &capacity, stdin)) > 0;)
        if (strspn(line, " \t\r\n") < (size_t)length)
            handle(options, line, (size_t)length);
    calls_await(clock_now() + FINAL_TIMEOUT);
}
