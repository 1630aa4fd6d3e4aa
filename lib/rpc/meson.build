rpc_packages = ['grpc', 'libprotobuf-c', 'openssl']
rpc_shared = []
rpc_static = []
foreach package : rpc_packages
  rpc_shared += dependency(package)
  rpc_static += dependency(package, static: true)
endforeach

rpc_library = static_library(
  'rpc',
  files(
    'authority.c',
    'call.c',
    'client.c',
    'codec.c',
    'exchange.c',
    'identity.c',
    'loop.c',
    'methods.c',
    'request.c',
    'runtime.c',
    'server.c',
    'stream.c',
    'tls_files.c',
    'x509.c',
  ),
  proto_sources,
  proto_headers,
  include_directories: proto_include,
  dependencies: [base, rpc_shared],
)
# Whoever links it adds rpc_shared or rpc_static.
rpc = declare_dependency(link_with: rpc_library, sources: proto_headers, include_directories: proto_include, dependencies: base)
