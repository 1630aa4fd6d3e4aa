manager_library = static_library(
  'manager',
  files(
    'allow.c',
    'bootstrap.c',
    'canary.c',
    'claims.c',
    'denied.c',
    'estimator.c',
    'leases.c',
    'listener.c',
    'manager.c',
    'network.c',
    'pools.c',
    'private.c',
    'record.c',
    'remote.c',
    'reports.c',
    'sandboxes.c',
  ),
  dependencies: [core, rpc],
)
manager = declare_dependency(link_with: manager_library, dependencies: [core, rpc])
