rules_sources = files('address.c', 'cover.c', 'list.c', 'parse.c')
rules_library = static_library('rules', rules_sources, dependencies: [abi, base])
rules = declare_dependency(link_with: rules_library, dependencies: [abi, base])
