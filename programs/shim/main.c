#include <string.h>

#include "lib/base/log.h"
#include "programs/shim/beside.h"
#include "programs/shim/inside.h"

int main(int argc, char **argv)
{
    struct error err;
    bool is_beside = argc > 1 && strcmp(argv[1], "--beside") == 0;
    if ((is_beside ? beside_run(argv, &err) : inside_run(argv, &err)) == 0)
        return 0;
    log_error("shim: %s", err.text);
    return 1;
}
