#include "rpc/methods.h"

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

const struct rpc_method RPC_PING = METHOD(Bootstrap, Ping, ping_, false);
const struct rpc_method RPC_INITIALIZE_TLS = METHOD(Bootstrap, InitializeTLS, initialize_tls, true);

const struct rpc_method RPC_EXEC = METHOD(Guest, Exec, exec_, false);
const struct rpc_method RPC_SET_ENVIRONMENT = METHOD(Guest, SetEnvironment, set_environment_, false);
const struct rpc_method RPC_WRITE_FILES = METHOD(Guest, WriteFiles, write_files_, false);
const struct rpc_method RPC_WRITE_FILE = METHOD(Guest, WriteFile, write_file_, false);
const struct rpc_method RPC_STAT = METHOD(Guest, Stat, stat_, false);
