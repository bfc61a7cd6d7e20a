test('compiler', executable('compiler-test',
    files('control_test.cpp', 'layout_test.cpp', 'passes_test.cpp', 'program_test.cpp', 'random_net.cpp'),
    files('../import/formats_test.cpp', '../import/order_test.cpp'),
    dependencies: net_dep, kwargs: test_program),
  suite: 'quick', timeout: 120)
