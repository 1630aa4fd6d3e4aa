#include "core/plugin/operation.h"

#include "lib/base/text.h"
#include "lib/base/tree.h"

struct operation {
    uint64_t id;
    struct operation **slot; /* NULL once abandoned */
    struct instance *instance;
    const struct operation_handler *handler;
    void *context;
    const char *what;
    int64_t timeout;
    warmcell_handle deadline;
    struct letter letter;
    bool answered; /* out of the tree, and in the mailbox */
    bool failed;
    struct error err;
};

static void deliver(struct letter *letter)
{
    autofree struct operation *operation = CONTAINER_OF(letter, struct operation, letter);
    if (!operation->slot)
        return;
    *operation->slot = NULL;
    if (operation->failed)
        error_prefix(&operation->err, "%s", operation->instance->plugin->descriptor.name);
    operation->handler->done(operation->context, operation->failed ? &operation->err : NULL);
}

static void answer(struct operation *operation, bool failed)
{
    struct instance *instance = operation->instance;
    operation->answered = true;
    operation->failed = failed;
    tree_remove(&instance->operations, &operation->id, by_number);
    instance->host.cancel(&instance->host, operation->deadline);
    operation->letter.deliver = deliver;
    mailbox_post(&instance->mailbox, &operation->letter);
}

static void timed_out(void *argument)
{
    struct operation *operation = argument;
    error_fill(&operation->err, ETIMEDOUT, "%s did not finish within %s", operation->what,
               format_duration(operation->timeout).text);
    answer(operation, true);
}

warmcell_op operation_begin(struct operation **slot, struct instance *instance, const char *what,
                            int64_t timeout, const struct operation_handler *handler, void *context)
{
    struct operation *operation = xmalloc(sizeof *operation);
    *operation = (struct operation){.id = ++instance->last_id,
                                    .slot = slot,
                                    .instance = instance,
                                    .handler = handler,
                                    .context = context,
                                    .what = what,
                                    .timeout = timeout};
    if (timeout != NEVER)
        operation->deadline = instance->host.timer(&instance->host, timeout, timed_out, operation);
    tree_add(&instance->operations, &operation->id, by_number);
    *slot = operation;
    return operation->id;
}

void operation_finished(const struct warmcell_host *host, warmcell_op id, int32_t status, const char *message,
                        const void *result)
{
    uint64_t *found = tree_find(&instance_of(host)->operations, &id, by_number);
    if (!found)
        return;
    struct operation *operation = CONTAINER_OF(found, struct operation, id);
    struct error *err = &operation->err;
    if (status == 0) {
        answer(operation, operation->handler->capture &&
                              operation->handler->capture(operation->context, result, err) < 0);
        return;
    }

    abi_failure(status, &(struct warmcell_message){""}, err);
    if (text_is_empty(message))
        error_prefix(err, "%s failed", operation->what);
    else
        error_fill(err, err->code, "%s", message);
    answer(operation, true);
}

void operation_called(struct operation *operation, int32_t status)
{
    if (status != 0)
        operation_finished(&operation->instance->host, operation->id, status, NULL, NULL);
}

void operation_abandon(struct operation **slot)
{
    struct operation *operation = TAKE(*slot);
    if (!operation)
        return;
    operation->slot = NULL;
    if (!operation->answered)
        answer(operation, false);
}
