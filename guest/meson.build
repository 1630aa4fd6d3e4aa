if get_option('guest') != ''
  custom_target(
    input: get_option('guest'),
    output: 'warmcell-guest',
    command: ['cp', '-f', '@INPUT@', '@OUTPUT@'],
    build_by_default: true,
  )
  subdir_done()
endif

# Static, so that it runs in any image.
executable(
  'warmcell-guest',
  files(
    'fuse.c',
    'main.c',
    'server.c',
    'settings.c',
    'warm_up.c',
    'boot/etc.c',
    'boot/privileges.c',
    'boot/quirks.c',
    'boot/root.c',
    'boot/seed.c',
    'commands/descendants.c',
    'commands/environment.c',
    'commands/exec.c',
    'commands/init.c',
    'commands/invocation.c',
    'commands/keeper.c',
    'commands/keepers.c',
    'commands/launch.c',
    'commands/link.c',
    'commands/pipes.c',
    'files/resolve.c',
    'files/service.c',
    'files/write.c',
  ),
  dependencies: [rpc, rpc_static, dependency('libuv-static', static: true)],
  link_args: ['-static-pie', '-Wl,--gc-sections', '-Wl,--no-warnings', '-lstdc++', '-lm'],
  pie: false,
  c_args: '-fPIE',
  install: true,
  install_dir: private_dir / 'guest',
)
