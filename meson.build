project(
  'warmcell',
  ['c', 'cpp'], # C++ for one call into Abseil
  version: '0.1.0',
  license: 'Apache-2.0',
  meson_version: '>=1.0.0',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized', 'b_pie=true'],
)

cc = meson.get_compiler('c')
sanitized = get_option('b_sanitize') != 'none'

# The program finds this folder from its own, so an installed tree can be moved.
private_dir = get_option('libdir') / 'warmcell'
lib_from_bin = run_command(
  'realpath', '-ms',
  '--relative-to', get_option('prefix') / get_option('bindir'),
  get_option('prefix') / private_dir,
  check: true,
).stdout().strip()

add_project_arguments(
  '-D_GNU_SOURCE',
  '-DWARMCELL_VERSION="@0@"'.format(meson.project_version()),
  '-fvisibility=hidden',
  '-fstack-protector-strong',
  '-Wshadow',
  '-Wformat-security',
  '-Wmissing-prototypes',
  '-Wstrict-prototypes',
  '-Wvla',
  cc.get_supported_arguments('-Wno-missing-field-initializers', '-Wno-format-truncation', '-fstack-clash-protection'),
  language: 'c',
)
if not sanitized and get_option('optimization') != '0'
  add_project_arguments('-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=2', language: 'c')
endif
add_project_link_arguments('-Wl,-z,relro,-z,now', language: ['c', 'cpp'])
add_project_arguments('-fvisibility=hidden', language: 'cpp')

# The core itself names no plugin.
default_plugins = [
  '-DWARMCELL_DEFAULT_ALLOCATOR="gvisor"',
  '-DWARMCELL_DEFAULT_ESTIMATOR="heuristic"',
  '-DWARMCELL_DEFAULT_POLICY="nftables"',
]

top = include_directories('.')
threads = dependency('threads')
libm = cc.find_library('m')
jansson = dependency('jansson')
libuv = dependency('libuv')

subdir('abi')
subdir('proto/warmcell/v1')
subdir('lib')
subdir('core')
subdir('plugins')
subdir('sdk/c')
subdir('programs')

# Declared here so that it lands at the top of the build folder.
warmcell = executable(
  'warmcell',
  cli_sources,
  mcp_sources,
  c_args: default_plugins,
  dependencies: cli_dependencies,
  install: true,
)

subdir('deploy/packaging')
subdir('bench')
if get_option('tests')
  subdir('tests')
endif
