rpc_client_dependencies = [
  rpc,
  tls,
  shared['grpc'],
  shared['libprotobuf-c'],
  shared['openssl'],
  dependency('absl_synchronization'),
]
rpc_client_library = static_library(
  'rpc_client',
  files('client.c', 'codec.c', 'exchange.c', 'lock_debugging.cc', 'loop.c', 'request.c', 'runtime.c', 'stream.c'),
  dependencies: rpc_client_dependencies,
)
rpc_client = declare_dependency(link_with: rpc_client_library, dependencies: rpc_client_dependencies)
