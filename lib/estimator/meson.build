estimator_dependencies = [abi, base, libm]
estimator_library = static_library(
  'estimator',
  files('arrivals.c', 'estimator.c'),
  dependencies: estimator_dependencies,
)
estimator = declare_dependency(link_with: estimator_library, dependencies: estimator_dependencies)
