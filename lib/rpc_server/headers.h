/* The values of gRPC's headers. */
#pragma once

#include <stdint.h>

#include "lib/rpc/status.h"

/* Decimal digits. 0 for anything else, and for more than 18 of them. */
int64_t header_number(const uint8_t *value, size_t length);
/* A grpc-timeout, such as "250m", in milliseconds, rounded up. 0 when it is malformed. */
uint64_t header_timeout_ms(const uint8_t *value, size_t length);
/* Text as a grpc-message, which is percent-encoded. The caller frees it. */
NEVER_NULL char *header_message(const char *text);
/* An RPC_DETAILS_HEADER, which is in base64. The caller frees it. */
NEVER_NULL char *header_details(enum rpc_code code, const char *reason, const char *text);
