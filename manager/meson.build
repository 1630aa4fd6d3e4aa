manager_library = static_library(
  'manager',
  files(
    'claims.c',
    'estimator.c',
    'leases.c',
    'listener.c',
    'manager.c',
    'network.c',
    'pools.c',
    'private.c',
    'record.c',
    'reports.c',
    'sandboxes.c',
  ),
  dependencies: [core, rpc],
)
manager = declare_dependency(link_with: manager_library, dependencies: [core, rpc])
