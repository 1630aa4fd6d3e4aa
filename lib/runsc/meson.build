runsc_library = static_library('runsc', files('surroundings.c'), dependencies: base)
runsc = declare_dependency(link_with: runsc_library, dependencies: base)
