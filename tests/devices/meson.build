kernels_test = executable('kernels-test', 'kernels_test.cpp', dependencies: [net_dep, hwy_dep], kwargs: test_program)
test('kernels', kernels_test, args: '--gtest_filter=-CpuThreads.*', suite: 'quick', timeout: 120)
test('kernel threads', kernels_test, args: '--gtest_filter=CpuThreads.*', suite: ['quick', 'threaded'])
