estimators = {
  'fixed': [files('fixed/fixed.c'), []],
  'heuristic': [files('heuristic/heuristic.c'), [estimator]],
  'pid': [files('pid/pid.c'), [estimator]],
  'external': [files('external/child.c', 'external/external.c', 'external/protocol.c'), [estimator, jansson]],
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
    [estimator, dependency('gsl')],
  ],
}
