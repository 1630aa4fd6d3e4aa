shim_dependencies = [guest, rpc_server]
foreach package : ['libnghttp2', 'libseccomp', 'openssl']
  shim_dependencies += dependency(package, static: true)
endforeach

executable(
  'warmcell-shim',
  files(
    'beside.c',
    'confine.c',
    'fuse.c',
    'inside.c',
    'lifeline.c',
    'main.c',
    'memory.c',
    'relay.c',
    'secret.c',
    'shim.c',
    'signaller.c',
    'sleep.c',
    'stillness.c',
    'watchdog.c',
  ),
  dependencies: shim_dependencies,
  kwargs: static_program,
)
