channel_dependencies = [base]
channel_library = static_library(
  'channel',
  files('frame.c'),
  dependencies: channel_dependencies,
)
channel = declare_dependency(link_with: channel_library, dependencies: channel_dependencies)
