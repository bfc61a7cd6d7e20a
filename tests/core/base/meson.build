test('cores', executable('cores-test', 'cores_test.cpp', 'parse_test.cpp', 'task_queue_test.cpp',
  dependencies: [core_dep, gtest_dep], kwargs: test_program),
  suite: 'quick')
