rpc_dependencies = [io, headers_of['libprotobuf-c']]
rpc_library = static_library(
  'rpc',
  files('call.c', 'message.c', 'methods.c', 'status.c'),
  proto_sources,
  proto_headers,
  include_directories: proto_include,
  dependencies: rpc_dependencies,
)
rpc = declare_dependency(
  link_with: rpc_library,
  sources: proto_headers,
  include_directories: proto_include,
  dependencies: rpc_dependencies,
)
