/* What libFuzzer calls, and what the targets share. */
#pragma once

#include <assert.h>
#include <stddef.h>
#include <stdint.h>

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The path of a file in memory with this content. Each call replaces the one before. */
const char *input_file(const uint8_t *data, size_t size);
