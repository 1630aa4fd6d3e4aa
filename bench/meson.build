executable('measure', 'measure.c', dependencies: [base, libwarmcell])
executable('floor', 'floor.c', dependencies: base)
executable('network_measure', 'network_measure.c', dependencies: [base, libwarmcell])
executable('measure_files', 'measure_files.c', dependencies: [base, libwarmcell])
