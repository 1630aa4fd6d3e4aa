#include "programs/guest/flags.h"

#include "lib/base/units.h"

/* Returns how many values it took. */
static int take_values(const struct flag *flag, char **values, struct error *err)
{
    if (flag->toggle) {
        *flag->toggle = true;
        return 0;
    }
    if (!values[0] || (flag->second_list && !values[1]))
        return error_set(err, EINVAL, "%s lacks a value", flag->name);

    int64_t number = 0;
    if (flag->number && parse_size(values[0], &number, err) < 0)
        return error_wrap(err, "%s", flag->name);
    if (flag->number)
        *flag->number = (uint64_t)number;
    if (flag->text)
        *flag->text = xstrdup(values[0]);
    if (flag->list)
        strv_add(flag->list, values[0]);
    if (flag->second_list)
        strv_add(flag->second_list, values[1]);
    return flag->second_list ? 2 : 1;
}

int flags_parse(const struct flag *flags, char **argv, struct error *err)
{
    for (char **argument = argv + 1; *argument; argument++) {
        const struct flag *flag = flags;
        while (flag->name && strcmp(flag->name, *argument) != 0)
            flag++;
        if (!flag->name)
            return error_set(err, EINVAL, "unknown argument %s", *argument);
        int taken = take_values(flag, argument + 1, err);
        if (taken < 0)
            return taken;
        argument += taken;
    }
    return 0;
}
