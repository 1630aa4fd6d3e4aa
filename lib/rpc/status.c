#include "lib/rpc/status.h"

#include <string.h>

#include "lib/rpc/methods.h"
#include "warmcell/v1/status.pb-c.h"

const char *rpc_plain_reason(enum rpc_code code)
{
    static const char *const reasons[] = {
        [RPC_CANCELLED] = "cancelled",         [RPC_INVALID_ARGUMENT] = "invalid",
        [RPC_DEADLINE_EXCEEDED] = "timed-out", [RPC_NOT_FOUND] = "not-found",
        [RPC_ALREADY_EXISTS] = "exists",       [RPC_PERMISSION_DENIED] = "denied",
        [RPC_RESOURCE_EXHAUSTED] = "limit",    [RPC_FAILED_PRECONDITION] = "invalid",
        [RPC_UNIMPLEMENTED] = "unsupported",   [RPC_UNAVAILABLE] = "unavailable",
    };
    return code < ARRAY_SIZE(reasons) && reasons[code] ? reasons[code] : "other";
}

bool rpc_is_reason(const char *text)
{
    size_t length = strspn(text, "abcdefghijklmnopqrstuvwxyz-");
    return length && length < RPC_REASON_SIZE && !text[length];
}

uint8_t *rpc_details_pack(enum rpc_code code, const char *reason, const char *text, size_t *size)
{
    PROTO(ErrorInfo) info = PROTO_INIT(ERROR_INFO);
    info.reason = (char *)reason;
    info.domain = "warmcell";
    PROTO(StatusDetail) detail = PROTO_INIT(STATUS_DETAIL);
    detail.type_url = "type.googleapis.com/google.rpc.ErrorInfo";
    detail.value = &info;
    PROTO(StatusDetails) details = PROTO_INIT(STATUS_DETAILS);
    details.code = (int32_t)code;
    details.message = (char *)text;
    details.n_details = 1;
    details.details = &(PROTO(StatusDetail) *){&detail};

    uint8_t *packed = xmalloc(protobuf_c_message_get_packed_size(&details.base));
    *size = protobuf_c_message_pack(&details.base, packed);
    return packed;
}

void rpc_details_read(struct rpc_status *status, const uint8_t *data, size_t size)
{
    automessage PROTO(StatusDetails) *details =
        rpc_message_unpack(&warmcell__v1__status_details__descriptor, data, size);
    const PROTO(ErrorInfo) *info = details && details->n_details ? details->details[0]->value : NULL;
    if (info && rpc_is_reason(info->reason))
        memcpy(status->reason, info->reason, strlen(info->reason) + 1);
}
