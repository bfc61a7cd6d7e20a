device_sources += files('control_kernel.cpp', 'host_device.cpp', 'loop_nest.cpp', 'parallel.cpp', 'plain_kernels.cpp')
device_private_deps += dependency('tbb')
