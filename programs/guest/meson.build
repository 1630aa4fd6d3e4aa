if get_option('guest') != ''
  custom_target(
    input: get_option('guest'),
    output: 'warmcell-guest',
    command: ['cp', '-f', '@INPUT@', '@OUTPUT@'],
    build_by_default: true,
  )
  subdir_done()
endif

# It names no libc and no versions of symbols, so that it loads beside glibc and musl alike.
hook = shared_module(
  'hook',
  files('commands/link.c', 'shell/answers.c', 'shell/hook.c', 'shell/rehearsal.c'),
  name_prefix: '',
  include_directories: top,
  c_args: ['-U_FORTIFY_SOURCE', '-fno-stack-protector', '-g0'],
  link_args: ['-nostdlib', '-s', '-Wl,-z,noseparate-code'],
)
hook_header = custom_target(
  input: hook,
  output: 'hook.inc',
  command: ['sh', '-c', 'od -An -v -tu1 "$0" | sed "s/[0-9][0-9]*/&,/g"', '@INPUT@'],
  capture: true,
)

# Static, so that it runs in any image.
guest = executable(
  'warmcell-guest',
  files(
    'fuse.c',
    'main.c',
    'probe.c',
    'routes.c',
    'secret.c',
    'server.c',
    'settings.c',
    'warm_up.c',
    'boot/container.c',
    'boot/etc.c',
    'boot/lifeline.c',
    'boot/privileges.c',
    'boot/root.c',
    'boot/seed.c',
    'commands/background.c',
    'commands/backlog.c',
    'commands/descendants.c',
    'commands/environment.c',
    'commands/exec.c',
    'commands/init.c',
    'commands/invocation.c',
    'commands/keeper.c',
    'commands/keepers.c',
    'commands/launch.c',
    'commands/link.c',
    'commands/launch_request.c',
    'commands/pipes.c',
    'commands/process.c',
    'commands/stdio.c',
    'files/grep.c',
    'files/listing.c',
    'files/moving.c',
    'files/plan.c',
    'files/reading.c',
    'files/resolve.c',
    'files/search.c',
    'files/task.c',
    'files/write.c',
    'files/writing.c',
    'shell/plain.c',
    'shell/shell.c',
  ),
  hook_header,
  dependencies: [rpc, rpc_static, dependency('libuv-static', static: true), dependency('libpcre2-8', static: true)],
  link_args: ['-static-pie', '-Wl,--gc-sections', '-Wl,--no-warnings', '-Wl,--wrap=bind,--wrap=sched_getcpu', '-lstdc++', '-lm'],
  pie: false,
  c_args: '-fPIE',
  install: true,
  install_dir: private_dir / 'guest',
)
