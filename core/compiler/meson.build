core_sources += files('compile.cpp', 'partition.cpp', 'print.cpp', 'rewrite.cpp', 'view_path.cpp')
subdir('passes')
subdir('lowering')
subdir('quantise')
