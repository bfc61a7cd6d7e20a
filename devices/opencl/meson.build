# The passes need no OpenCL, and `--disable-pass` knows them in every build.
device_sources += files('passes/block_channels.cpp', 'passes/fuse_separable.cpp', 'passes/splice.cpp',
  'passes/use_f16.cpp')

opencl_dep = dependency('OpenCL', required: get_option('opencl'))
if not (opencl_dep.found() and cpp.has_header('CL/opencl.hpp', dependencies: opencl_dep, required: get_option('opencl')))
  device_sources += files('absent.cpp')
  opencl_dep = disabler()
  subdir_done()
endif
# Never built in this case, but declared so that the linter knows its flags.
static_library('sluice-no-opencl', 'absent.cpp', dependencies: core_dep, build_by_default: false)
opencl_dep = declare_dependency(dependencies: opencl_dep, compile_args: [
  '-DCL_HPP_ENABLE_EXCEPTIONS', '-DCL_HPP_TARGET_OPENCL_VERSION=120', '-DCL_HPP_MINIMUM_OPENCL_VERSION=120'])

opencl_sources = files('build_helpers.cpp', 'cell_gather.cpp', 'compilation.cpp', 'constants.cpp', 'context.cpp',
  'cuda_interop.cpp', 'device_buffer.cpp', 'events.cpp', 'execution.cpp', 'frame_transfer.cpp', 'instance.cpp',
  'opencl_device.cpp', 'plan.cpp', 'program_cache.cpp', 'shared_plan.cpp', 'target.cpp', 'traits.cpp', 'tuning.cpp')
subdir('kernels')

opencl_lib = static_library('sluice-opencl', opencl_sources, cpp_pch: standard_headers,
  dependencies: [core_dep, opencl_dep], pic: true)
device_private_deps += declare_dependency(link_with: opencl_lib)
