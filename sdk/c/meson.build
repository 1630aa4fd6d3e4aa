client_library = static_library(
  'client',
  files(
    'capture.c',
    'claim.c',
    'errors.c',
    'handle.c',
    'keys.c',
    'manager.c',
    'network.c',
    'process.c',
    'renewal.c',
    'sandbox.c',
    'files/changes.c',
    'files/destination.c',
    'files/download.c',
    'files/hard_links.c',
    'files/outcome.c',
    'files/pipeline.c',
    'files/read.c',
    'files/reader.c',
    'files/search.c',
    'files/upload.c',
    'files/writer.c',
  ),
  dependencies: [rpc_client, jansson],
)
client = declare_dependency(link_with: client_library, dependencies: [rpc_client, jansson])

libwarmcell_library = shared_library(
  'warmcell',
  link_whole: client_library,
  dependencies: [rpc_client, jansson],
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
