test('scheduler',
  executable('scheduler-test', 'batch_ladder_test.cpp', 'scheduler_test.cpp', 'weights_test.cpp', dependencies: net_dep,
    kwargs: test_program),
  suite: ['quick', 'threaded'], timeout: 120)
