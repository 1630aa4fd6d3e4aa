client_library = static_library(
  'client',
  files(
    'claim.c',
    'errors.c',
    'files.c',
    'handle.c',
    'manager.c',
    'network.c',
    'process.c',
    'renewal.c',
    'sandbox.c',
    'upload.c',
    'writer.c',
  ),
  dependencies: [rpc, jansson],
)
client = declare_dependency(link_with: client_library, dependencies: [rpc, jansson])

libwarmcell_library = shared_library(
  'warmcell',
  link_whole: client_library,
  dependencies: [rpc, rpc_shared, jansson],
  link_args: '-Wl,-z,nodelete', # libgrpc's threads outlive a dlclose()
  soversion: 1,
  install: true,
)
libwarmcell = declare_dependency(link_with: libwarmcell_library, include_directories: '.')

install_headers('warmcell.h')
import('pkgconfig').generate(
  name: 'warmcell',
  description: 'Lease sandboxes from a warmcell manager, and run commands in them',
  libraries: ['-L${libdir}', '-lwarmcell'],
)
