abi = declare_dependency(include_directories: '.')
install_subdir('warmcell', install_dir: get_option('includedir'))
