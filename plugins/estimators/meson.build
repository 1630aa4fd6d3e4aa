estimators = {
  'fixed': [files('fixed/fixed.c'), []],
  'heuristic': [files('heuristic/heuristic.c'), [libm]],
}
