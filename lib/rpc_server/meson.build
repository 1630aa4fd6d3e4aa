rpc_server_dependencies = [rpc, tls, headers_of['libnghttp2']]
rpc_server_library = static_library(
  'rpc_server',
  files('headers.c', 'http2.c', 'server.c'),
  dependencies: rpc_server_dependencies,
)
rpc_server = declare_dependency(link_with: rpc_server_library, dependencies: rpc_server_dependencies)
