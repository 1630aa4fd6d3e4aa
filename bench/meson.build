executable('measure', 'measure.c', dependencies: [base, libwarmcell])
executable('floor', 'floor.c', dependencies: base)
executable('network_measure', 'network_measure.c', dependencies: [base, libwarmcell])
