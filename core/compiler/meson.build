core_sources += files('compile.cpp', 'partition.cpp', 'print.cpp', 'rewrite.cpp')
subdir('passes')
subdir('lowering')
subdir('quantise')
core_sources += files('../../devices/cpu/passes/form_bands.cpp', '../../devices/opencl/passes/block_channels.cpp',
  '../../devices/opencl/passes/fuse_separable.cpp', '../../devices/opencl/passes/splice.cpp')
