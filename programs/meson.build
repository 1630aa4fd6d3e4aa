subdir('dns-gate')
subdir('userns')
subdir('manager')
subdir('sim')
subdir('plugin-check')
subdir('mcp')
subdir('cli')

# `warmcell` looks for these in the same places in a build folder as in an installed tree.
places = {
  'plugins/gate/warmcell-gate': meson.current_build_dir() / 'dns-gate/warmcell-gate',
  'guest/warmcell-userns': meson.current_build_dir() / 'userns/warmcell-userns',
}
static_build = get_option('static_programs_from')
if static_build == ''
  subdir('guest')
  subdir('shim')
  static_build = meson.project_build_root()
endif
foreach name : ['guest', 'shim']
  places += {'guest/warmcell-' + name: static_build / 'programs' / name / 'warmcell-' + name}
endforeach
foreach place, built : places
  link = meson.project_build_root() / place
  run_command('mkdir', '-p', import('fs').parent(link), check: true)
  run_command('ln', '-sfrn', built, link, check: true)
endforeach
