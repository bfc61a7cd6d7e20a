cases_lib = static_library('cases', 'cases.cpp', dependencies: net_dep, kwargs: test_program)
kernels_test = executable('kernels-test',
  'cpu/amx_emulator.cpp', 'cpu/bands_test.cpp', 'cpu/calibration_test.cpp',
  'cpu/chain_test.cpp', 'cpu/changes_test.cpp',
  'cpu/kernels_test.cpp', 'cpu/narrow_cases.cpp', 'cpu/narrow_test.cpp', 'cpu/sparse_test.cpp',
  'cpu/table_test.cpp', 'lowpower/lowpower_test.cpp', '../core/graph/input_region_test.cpp',
  link_with: cases_lib,
  dependencies: [net_dep, hwy_dep], kwargs: test_program)
test('kernels', kernels_test, args: '--gtest_filter=-CpuThreads.*', suite: 'quick', timeout: 120)
test('kernel threads', kernels_test, args: '--gtest_filter=CpuThreads.*', suite: ['quick', 'threaded'])

test('sampler',
  executable('sampler-test', 'cpu/sampler_test.cpp', link_with: simd_lib,
    dependencies: [devices_dep, hwy_dep, gtest_dep], kwargs: test_program),
  suite: 'quick')

opencl_tests = []
if opencl_dep.found()
  opencl_tests = declare_dependency(sources: ['opencl/gather_test.cpp', 'opencl/uploads_test.cpp'],
    dependencies: [opencl_dep, dependency('dl')])
endif
devices_test = executable('devices-test', 'devices_test.cpp', '../core/runtime/failover_test.cpp',
  link_with: cases_lib, dependencies: [net_dep, opencl_tests], kwargs: test_program)
test('devices', devices_test, args: '--gtest_filter=-*opencl*:OpenCl*:Failover*', suite: 'quick', timeout: 120)
test('failover', devices_test, args: '--gtest_filter=Failover*', suite: ['quick', 'threaded'])

subdir('cuda')
subdir('usb')

if opencl_dep.found()
  test('opencl', devices_test, args: '--gtest_filter=*opencl*:OpenCl*', timeout: 900,
    env: {'POCL_CACHE_DIR': meson.project_build_root() / 'pocl-cache'})
  # A second driver, with a compiler of its own and small work-groups. It hides its CPU device unless asked.
  test('opencl on rusticl', devices_test, timeout: 900,
    args: '--gtest_filter=*opencl*:OpenClForGpus*:OpenCl.Halves*',
    env: {'OCL_ICD_VENDORS': 'rusticl.icd', 'RUSTICL_ENABLE': 'llvmpipe',
      'MESA_SHADER_CACHE_DIR': meson.project_build_root() / 'mesa-cache'})
  executable('write-kernels', 'opencl/write_kernels.cpp', dependencies: [devices_dep, opencl_dep],
    override_options: ['optimization=0'])
  shared_module('faulty-opencl', 'opencl/faulty_opencl.cpp', dependencies: [opencl_dep, dependency('dl')],
    override_options: ['optimization=0'])
endif
