/* The metrics, as Prometheus reads them. No label holds a client's text. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "lib/base/files.h"
#include "programs/manager/internal.h"

/* All the samples of one name. `print` writes those of a pool. */
struct family {
    const char *name;
    const char *type;
    const char *help;
    void (*print)(FILE *out, const struct family *family, const struct managed_pool *pool);
    size_t offset; /* of its value in a pool */
};

static void print_label(FILE *out, const char *name, const char *value)
{
    fprintf(out, ",%s=\"", name);
    for (const char *at = value; at && *at; at++)
        fprintf(out, *at == '"' || *at == '\\' ? "\\%c" : "%c", *at);
    fputc('"', out);
}

/* A pool's name needs no escapes. `label` may be NULL. */
static void print_sample(FILE *out, const char *name, const struct managed_pool *pool, const char *label,
                         const char *text, double value)
{
    fprintf(out, "%s{pool=\"%s\"", name, pool->name);
    if (label)
        print_label(out, label, text);
    fprintf(out, "} %.15g\n", value);
}

static const void *field(const struct family *family, const struct managed_pool *pool)
{
    return (const char *)pool + family->offset;
}

static void print_32(FILE *out, const struct family *family, const struct managed_pool *pool)
{
    print_sample(out, family->name, pool, NULL, NULL, *(const uint32_t *)field(family, pool));
}

static void print_64(FILE *out, const struct family *family, const struct managed_pool *pool)
{
    print_sample(out, family->name, pool, NULL, NULL, (double)*(const uint64_t *)field(family, pool));
}

static void print_open(FILE *out, const struct family *family, const struct managed_pool *pool)
{
    print_sample(out, family->name, pool, NULL, NULL, pool->pool.open);
}

static void print_outdated(FILE *out, const struct family *family, const struct managed_pool *pool)
{
    print_sample(out, family->name, pool, NULL, NULL, pool_count_outdated(pool));
}

static void print_info(FILE *out, const struct family *family, const struct managed_pool *pool)
{
    const struct pool_config *config = pool->config;
    if (!config)
        return;
    fprintf(out, "%s{pool=\"%s\"", family->name, pool->name);
    print_label(out, "allocator", config->allocator.plugin->descriptor.name);
    print_label(out, "estimator", config->estimator.plugin->descriptor.name);
    print_label(out, "policy", config->policy.plugin ? config->policy.plugin->descriptor.name : NULL);
    print_label(out, "isolation", assembly_isolation(&pool->current->assembly));
    fputs("} 1\n", out);
}

static void print_states(FILE *out, const struct family *family, const struct managed_pool *pool)
{
    static const char *const states[SANDBOX_GONE] = {"provisioning", "ready", "binding", "leased",
                                                     "destroying"};
    for (size_t i = 0; i < ARRAY_SIZE(states); i++)
        print_sample(out, family->name, pool, "state", states[i], pool->pool.count[i]);
}

static void print_refusals(FILE *out, const struct family *family, const struct managed_pool *pool)
{
    for (size_t i = 0; i < REFUSALS; i++)
        print_sample(out, family->name, pool, "reason", refusal_kinds[i].name,
                     (double)pool->meters.refusals[i]);
}

static void print_ends(FILE *out, const struct family *family, const struct managed_pool *pool)
{
    for (size_t i = 0; i < END_REASONS; i++)
        print_sample(out, family->name, pool, "reason", end_reasons[i], (double)pool->meters.ends[i]);
}

/* A name that came twice would spoil the whole scrape. */
static void print_numbers(FILE *out, const struct family *family, const struct managed_pool *pool)
{
    const struct warmcell_decision *decision = &pool->pool.estimate.decision;
    autostrv struct strv seen = {0};
    for (const struct warmcell_number *at = decision->numbers;
         at < decision->numbers + decision->number_count; at++) {
        if (!strv_contains(&seen, at->name))
            print_sample(out, family->name, pool, "name", at->name, at->value);
        strv_add(&seen, at->name);
    }
}

static void print_histogram(FILE *out, const struct family *family, const struct managed_pool *pool)
{
    const struct histogram *histogram = field(family, pool);
    autofree char *bucket = xformat("%s_bucket", family->name);
    autofree char *sum = xformat("%s_sum", family->name);
    autofree char *count = xformat("%s_count", family->name);
    uint64_t total = 0;
    for (size_t i = 0; i <= BUCKETS; i++) {
        autofree char *bound =
            i < BUCKETS ? xformat("%g", (double)bucket_bounds[i] / SECOND) : xstrdup("+Inf");
        total += histogram->counts[i];
        print_sample(out, bucket, pool, "le", bound, (double)total);
    }
    print_sample(out, sum, pool, NULL, NULL, (double)histogram->sum / SECOND);
    print_sample(out, count, pool, NULL, NULL, (double)total);
}

#define AT(member) offsetof(struct managed_pool, member)

static const struct family families[] = {
    {"warmcell_pool_info", "gauge", "A pool's plugins.", print_info},
    {"warmcell_pool_open", "gauge", "Whether the pool may start sandboxes.", print_open},
    {"warmcell_pool_target", "gauge", "The warm target, after the pool's bounds.", print_32, AT(pool.target)},
    {"warmcell_sandboxes", "gauge", "Sandboxes in each state.", print_states},
    {"warmcell_claims_waiting", "gauge", "Claims that wait for a sandbox.", print_32, AT(pool.waiting)},
    {"warmcell_leases_outdated", "gauge", "Leases that an earlier config made.", print_outdated},
    {"warmcell_claims_total", "counter", "Claims that joined the queue.", print_64, AT(pool.total.claims)},
    {"warmcell_claim_hits_total", "counter", "Claims that found a ready sandbox.", print_64,
     AT(pool.total.hits)},
    {"warmcell_claims_refused_total", "counter", "Claims that got no sandbox.", print_refusals},
    {"warmcell_leases_ended_total", "counter", "Leases that have ended.", print_ends},
    {"warmcell_sandboxes_created_total", "counter", "Starts that began.", print_64, AT(pool.total.created)},
    {"warmcell_sandboxes_destroyed_total", "counter", "Sandboxes of which nothing is left.", print_64,
     AT(pool.total.destroyed)},
    {"warmcell_sandboxes_discarded_total", "counter", "Ready sandboxes that were more than the pool needed.",
     print_64, AT(pool.total.discarded)},
    {"warmcell_start_failures_total", "counter", "Starts that failed.", print_64, AT(pool.total.failed)},
    {"warmcell_network_denials_total", "counter", "Look-ups and packets that the policy refused.", print_64,
     AT(meters.denials)},
    {"warmcell_estimator_errors_total", "counter", "Decisions that failed, hung or were absurd.", print_64,
     AT(pool.total.estimator_errors)},
    {"warmcell_estimator_number", "gauge", "What the estimator reports of itself.", print_numbers},
    {"warmcell_claim_duration_seconds", "histogram", "From a claim's arrival to its grant.", print_histogram,
     AT(meters.claims)},
    {"warmcell_claim_wait_seconds", "histogram", "The part of that until a sandbox was ready for it.",
     print_histogram, AT(meters.waits)},
    {"warmcell_start_duration_seconds", "histogram", "From a start's beginning until its sandbox is ready.",
     print_histogram, AT(meters.starts)},
};

static void print_head(FILE *out, const char *name, const char *type, const char *help)
{
    fprintf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static double resident_bytes(void)
{
    autofree char *sizes = read_file("/proc/self/statm", 256, NULL);
    const char *second = sizes ? strchr(sizes, ' ') : NULL;
    return second ? strtod(second, NULL) * (double)sysconf(_SC_PAGESIZE) : 0;
}

static void print_whole(FILE *out, const struct manager *manager)
{
    autostrv struct strv descriptors = {0};
    list_folder(AT_FDCWD, "/proc/self/fd", &descriptors);
    const struct {
        const char *name;
        const char *type;
        const char *help;
        double value;
    } values[] = {
        {"warmcell_draining", "gauge", "Whether new claims are refused.", manager->draining},
        {"warmcell_reloads_total", "counter", "Reloads that took effect.", (double)manager->reloads},
        {"warmcell_reload_failures_total", "counter", "Reloads that were refused.",
         (double)manager->failed_reloads},
        {"warmcell_store_failures_total", "counter", "Changes that the lease store could not take.",
         (double)store_failures(manager->store)},
        {"warmcell_audit_failures_total", "counter", "Events that the audit log lacks.",
         (double)audit_failures()},
        {"process_start_time_seconds", "gauge", "When the manager started.",
         (double)manager->engine.utc_at_zero / SECOND},
        {"process_resident_memory_bytes", "gauge", "The manager's resident memory.", resident_bytes()},
        {"process_open_fds", "gauge", "The manager's open descriptors.", (double)descriptors.count},
        {"process_max_fds", "gauge", "The most that it may have.", (double)sysconf(_SC_OPEN_MAX)},
    };
    for (size_t i = 0; i < ARRAY_SIZE(values); i++) {
        print_head(out, values[i].name, values[i].type, values[i].help);
        fprintf(out, "%s %.15g\n", values[i].name, values[i].value);
    }
    print_head(out, "warmcell_build_info", "gauge", "The manager's version.");
    fputs("warmcell_build_info{version=\"" WARMCELL_VERSION "\"} 1\n", out);
}

char *metrics_format(const struct manager *manager)
{
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        abort();
    print_whole(out, manager);
    for (const struct family *family = families; family < families + ARRAY_SIZE(families); family++) {
        print_head(out, family->name, family->type, family->help);
        const struct managed_pool *pool = NULL;
        TAILQ_FOREACH (pool, &manager->pools, link)
            family->print(out, family, pool);
    }
    if (fclose(out) != 0)
        abort();
    return text;
}
