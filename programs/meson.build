subdir('dns-gate')
subdir('guest')
subdir('manager')
subdir('sim')
subdir('plugin-check')
subdir('mcp')
subdir('cli')

# `warmcell` looks for these in the same places in a build folder as in an installed tree.
foreach place, built : {
  'guest/warmcell-guest': 'guest/warmcell-guest',
  'plugins/gate/warmcell-gate': 'dns-gate/warmcell-gate',
}
  link = meson.project_build_root() / place
  run_command('mkdir', '-p', import('fs').parent(link), check: true)
  run_command('ln', '-sfrn', meson.current_build_dir() / built, link, check: true)
endforeach
