core_sources += files('compile.cpp', 'partition.cpp', 'print.cpp', 'rewrite.cpp')
subdir('passes')
subdir('lowering')
subdir('quantise')
