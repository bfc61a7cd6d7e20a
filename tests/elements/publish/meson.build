test('outbox', executable('outbox-test', 'outbox_test.cpp', 'spool_test.cpp',
  dependencies: [brokers_dep, core_dep, gtest_dep], kwargs: test_program), suite: ['quick', 'threaded'], timeout: 120)

shared_module('faulty-disk', 'faulty_disk.cpp', dependencies: dependency('dl'), override_options: ['optimization=0'])
