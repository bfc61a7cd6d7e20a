device_sources += files('control_kernel.cpp', 'band_runner.cpp', 'host_device.cpp', 'host_program.cpp',
  'loop_nest.cpp', 'parallel.cpp', 'plain_kernels.cpp')
device_private_deps += dependency('tbb')
