io_dependencies = [base, headers_of['libuv']]
io_library = static_library(
  'io',
  files('acceptor.c', 'buffered_socket.c', 'deferred.c'),
  dependencies: io_dependencies,
)
io = declare_dependency(link_with: io_library, dependencies: io_dependencies)
