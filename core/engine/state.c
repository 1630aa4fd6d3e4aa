#include "core/engine/internal.h"

#define BIT(state) (1U << (state))

/* No state leads back to READY: a sandbox is never used twice. */
static const unsigned successors[] = {
    [SANDBOX_PROVISIONING] = BIT(SANDBOX_READY) | BIT(SANDBOX_DESTROYING),
    [SANDBOX_READY] = BIT(SANDBOX_BINDING) | BIT(SANDBOX_DESTROYING),
    [SANDBOX_BINDING] = BIT(SANDBOX_LEASED) | BIT(SANDBOX_DESTROYING),
    [SANDBOX_LEASED] = BIT(SANDBOX_DESTROYING),
    [SANDBOX_DESTROYING] = BIT(SANDBOX_GONE),
    [SANDBOX_GONE] = 0,
};

static void enter(struct sandbox *sandbox, enum sandbox_state state)
{
    sandbox->state = state;
    if (state == SANDBOX_GONE)
        return;
    TAILQ_INSERT_TAIL(&sandbox->pool->sandboxes[state], sandbox, link);
    sandbox->pool->count[state]++;
}

void state_begin(struct pool *pool, struct sandbox *sandbox, enum sandbox_state first)
{
    sandbox->pool = pool;
    sandbox->created_at = pool->engine->now;
    enter(sandbox, first);
}

void state_move(struct sandbox *sandbox, enum sandbox_state next)
{
    /* Not an assert, so that no build flag can turn it off. */
    if (!(successors[sandbox->state] & BIT(next)))
        abort();

    struct pool *pool = sandbox->pool;
    timer_clear(&pool->engine->timers, &sandbox->timer);
    TAILQ_REMOVE(&pool->sandboxes[sandbox->state], sandbox, link);
    pool->count[sandbox->state]--;
    enter(sandbox, next);
}

uint32_t pool_size(const struct pool *pool)
{
    uint32_t size = 0;
    for (int state = 0; state < SANDBOX_GONE; state++)
        size += pool->count[state];
    return size;
}
