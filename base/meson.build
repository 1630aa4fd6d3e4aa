base_library = static_library(
  'base',
  files(
    'clock.c',
    'error.c',
    'files.c',
    'glob.c',
    'log.c',
    'mailbox.c',
    'memory.c',
    'packer.c',
    'path.c',
    'places.c',
    'random.c',
    'strv.c',
    'text.c',
    'thread.c',
    'units.c',
    'unix_socket.c',
    'walk.c',
  ),
  include_directories: top,
)
base = declare_dependency(link_with: base_library, include_directories: top, dependencies: threads)
