kernels_test = executable('kernels-test', 'bands_test.cpp', 'kernels_test.cpp', 'narrow_test.cpp',
  dependencies: [net_dep, hwy_dep], kwargs: test_program)
test('kernels', kernels_test, args: '--gtest_filter=-CpuThreads.*', suite: 'quick', timeout: 120)
test('kernel threads', kernels_test, args: '--gtest_filter=CpuThreads.*', suite: ['quick', 'threaded'])

test('sampler',
  executable('sampler-test', 'sampler_test.cpp', link_with: simd_lib,
    dependencies: [core_dep, hwy_dep, gtest_dep], kwargs: test_program),
  suite: 'quick')
