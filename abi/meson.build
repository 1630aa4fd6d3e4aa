abi = declare_dependency(include_directories: '.')
install_subdir('warmcell', install_dir: get_option('includedir'))

# A plugin links nothing, so the kit is the headers and the flags. It finds them from its own place, as the program
# finds its plugins.
pkgconfig_dir = get_option('libdir') / 'pkgconfig'
kit = configuration_data({'version': meson.project_version()})
foreach name, folder : {'includedir': get_option('includedir'), 'plugindir': private_dir / 'plugins'}
  kit.set(name, run_command(
    'realpath', '-ms',
    '--relative-to', get_option('prefix') / pkgconfig_dir,
    get_option('prefix') / folder,
    check: true,
  ).stdout().strip())
endforeach
configure_file(input: 'warmcell-plugin.pc.in', output: '@BASENAME@', configuration: kit, install_dir: pkgconfig_dir)
