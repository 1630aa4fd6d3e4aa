image_dependencies = [base]
image_library = static_library(
  'image',
  files('store.c', 'sweep.c'),
  dependencies: image_dependencies,
)
image = declare_dependency(link_with: image_library, dependencies: image_dependencies)
