following_library = static_library(
  'following',
  files('common/arrivals.c', 'common/estimator.c'),
  dependencies: [abi, base],
)
following = declare_dependency(link_with: following_library, dependencies: [base, libm])

estimators = {
  'fixed': [files('fixed/fixed.c'), []],
  'heuristic': [files('heuristic/heuristic.c'), [following]],
  'pid': [files('pid/pid.c'), [following]],
  'external': [files('external/child.c', 'external/external.c', 'external/protocol.c'), [following, jansson]],
  'mpc': [
    files(
      'mpc/blend.c',
      'mpc/curves.c',
      'mpc/forecast.c',
      'mpc/mpc.c',
      'mpc/period.c',
      'mpc/plan.c',
      'mpc/price.c',
      'mpc/season.c',
      'mpc/spread.c',
    ),
    [following, dependency('gsl')],
  ],
}
