# A project of its own, which needs only the installed kit.
project('two-window', 'c', default_options: ['warning_level=2', 'buildtype=debugoptimized'])

kit = dependency('warmcell-plugin')
shared_module(
  'two-window',
  'two_window.c',
  name_prefix: '',
  dependencies: [kit, meson.get_compiler('c').find_library('m')],
  install: true,
  install_dir: kit.get_variable('plugindir'),
)
