#include "lib/rpc/methods.h"

#define METHOD(service, name, message, is_sensitive) \
    { \
        "/warmcell.v1." #service "/" #name, &warmcell__v1__##message##request__descriptor, \
            &warmcell__v1__##message##response__descriptor, is_sensitive \
    }

const struct rpc_method RPC_CLAIM = METHOD(Manager, Claim, claim_, true);
const struct rpc_method RPC_RENEW = METHOD(Manager, Renew, renew_, false);
const struct rpc_method RPC_RELEASE = METHOD(Manager, Release, release_, false);
const struct rpc_method RPC_GET_LEASE = METHOD(Manager, GetLease, get_lease_, false);
const struct rpc_method RPC_ALLOW = METHOD(Manager, Allow, allow_, false);
const struct rpc_method RPC_DENIED = METHOD(Manager, Denied, denied_, false);
const struct rpc_method RPC_LIST = METHOD(Manager, List, list_, false);
const struct rpc_method RPC_STATUS = METHOD(Manager, Status, status_, false);
const struct rpc_method RPC_RELOAD = METHOD(Manager, Reload, reload_, false);
const struct rpc_method RPC_DRAIN = METHOD(Manager, Drain, drain_, false);

const struct rpc_method RPC_PING = METHOD(Bootstrap, Ping, ping_, false);
const struct rpc_method RPC_INITIALIZE_TLS = METHOD(Bootstrap, InitializeTLS, initialize_tls, true);
const struct rpc_method RPC_WATCH = METHOD(Bootstrap, Watch, watch_, false);
const struct rpc_method RPC_PROBE = METHOD(Bootstrap, Probe, probe_, false);

const struct rpc_method RPC_EXEC = METHOD(Guest, Exec, exec_, false);
const struct rpc_method RPC_SET_ENVIRONMENT = METHOD(Guest, SetEnvironment, set_environment_, false);
const struct rpc_method RPC_WRITE_FILES = METHOD(Guest, WriteFiles, write_files_, false);
const struct rpc_method RPC_WRITE_FILE = METHOD(Guest, WriteFile, write_file_, false);
const struct rpc_method RPC_STAT = METHOD(Guest, Stat, stat_, false);
const struct rpc_method RPC_START = METHOD(Guest, Start, start_, false);
const struct rpc_method RPC_ATTACH = METHOD(Guest, Attach, attach_, false);
const struct rpc_method RPC_SEND_INPUT = METHOD(Guest, SendInput, send_input_, false);
const struct rpc_method RPC_SIGNAL = METHOD(Guest, Signal, signal_, false);
const struct rpc_method RPC_RESIZE = METHOD(Guest, Resize, resize_, false);
const struct rpc_method RPC_GET_READ_FILES_PLAN =
    METHOD(Guest, GetReadFilesPlan, get_read_files_plan_, false);
const struct rpc_method RPC_READ_FILES = METHOD(Guest, ReadFiles, read_files_, false);
const struct rpc_method RPC_READ_FILE = METHOD(Guest, ReadFile, read_file_, false);
const struct rpc_method RPC_REMOVE = METHOD(Guest, Remove, remove_, false);
const struct rpc_method RPC_RENAME = METHOD(Guest, Rename, rename_, false);
const struct rpc_method RPC_LIST_FILES = METHOD(Guest, ListFiles, list_files_, false);
const struct rpc_method RPC_GREP = METHOD(Guest, Grep, grep_, false);
