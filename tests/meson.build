gtest_dep = dependency('gtest', main: true)
gmock_dep = dependency('gmock')

# Test code is compiled without optimisation: it builds three times as fast and the library does the work.
test_program = {'build_by_default': false, 'override_options': ['optimization=0']}

subdir('support')
subdir('core')
subdir('devices')
subdir('elements')
subdir('pipelines/library')
subdir('pipelines/run')
subdir('oracle')
subdir('fuzz')
subdir('benchmarks')
