/* Any text is refused with a message, or has a normal form that stands for the same rules. */
#include "lib/rules/rules.h"
#include "lib/base/text.h"
#include "tests/fuzz/target.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    autofree char *text = xcalloc(size + 1, 1);
    memcpy(text, data, size);
    autorules struct rules first = {0};
    autorules struct rules second = {0};
    struct error err;
    endpoint_parse(text, &(struct address){0}, &(uint16_t){0});
    if (rules_parse(&first, text, &err) < 0) {
        assert(!first.count && text_after(err.text, "bad rule"));
        return 0;
    }
    int result = rules_parse(&second, first.items[0]->text, &err);
    assert(result == 0 && first.count == second.count);
    for (size_t i = 0; i < first.count; i++) {
        assert(strcmp(first.items[i]->text, second.items[i]->text) == 0);
        assert(rules_cover(rules_items(&first), second.items[i]));
        assert(rules_cover(rules_items(&second), first.items[i]));
        assert(!first.items[i]->name || name_is_valid(first.items[i]->name));
    }
    return 0;
}
