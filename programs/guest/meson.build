# It names no libc and no versions of symbols, so that it loads beside glibc and musl alike.
hook = shared_module(
  'hook',
  files('commands/link.c', 'shell/hook.c', 'shell/rehearsal.c'),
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

guest_dependencies = [channel, rpc]
guest_library = static_library(
  'guest',
  files(
    'channel.c',
    'flags.c',
    'idle.c',
    'memory.c',
    'probe.c',
    'routes.c',
    'server.c',
    'settings.c',
    'start.c',
    'boot/container.c',
    'boot/etc.c',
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
    'commands/launch_request.c',
    'commands/link.c',
    'commands/pipes.c',
    'commands/process.c',
    'commands/process_table.c',
    'commands/stdio.c',
    'files/grep.c',
    'files/listing.c',
    'files/moving.c',
    'files/plan.c',
    'files/reading.c',
    'files/resolve.c',
    'files/search.c',
    'files/subtree.c',
    'files/task.c',
    'files/write.c',
    'files/writing.c',
    'shell/plain.c',
    'shell/shell.c',
  ),
  hook_header,
  dependencies: guest_dependencies,
)
foreach package : ['libprotobuf-c', 'libuv-static', 'libpcre2-8']
  guest_dependencies += dependency(package, static: true)
endforeach
guest = declare_dependency(link_with: guest_library, dependencies: guest_dependencies)

# Static, so that they run in any image. libuv and OpenSSL name glibc's look-ups of hosts and users, which neither
# program calls; the linker warns of those all the same.
static_program = {
  'link_args': ['-static-pie', '-Wl,--gc-sections', '-Wl,--no-fatal-warnings'],
  'pie': false,
  'c_args': '-fPIE',
  'install': true,
  'install_dir': private_dir / 'guest',
}
executable('warmcell-guest', 'main.c', dependencies: guest, kwargs: static_program)
