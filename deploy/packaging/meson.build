docs_dir = get_option('datadir') / 'doc/warmcell'
install_data('../../README.md', '../../SECURITY.md', install_dir: docs_dir)
install_subdir('../../docs', install_dir: docs_dir)
install_subdir('../../conf', install_dir: docs_dir / 'examples', strip_directory: true)
install_data('completion.bash', rename: 'warmcell', install_dir: get_option('datadir') / 'bash-completion/completions')

if meson.can_run_host_binaries() and not sanitized
  custom_target(
    input: 'man_pages.py',
    output: 'man1',
    command: [find_program('python3'), '@INPUT@', warmcell, get_option('prefix') / docs_dir / 'docs', '@OUTPUT@'],
    install: true,
    install_dir: get_option('mandir'),
  )
endif
