test('scheduler',
  executable('scheduler-test', 'scheduler_test.cpp', dependencies: [core_dep, gtest_dep, gmock_dep],
    kwargs: test_program),
  suite: ['quick', 'threaded'])
