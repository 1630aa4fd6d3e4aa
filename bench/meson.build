executable('measure', 'measure.c', dependencies: [base, libwarmcell])
executable('floor', 'floor.c', dependencies: base)
