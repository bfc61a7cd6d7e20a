replay = executable('replay', 'replay.cpp', dependencies: core_dep, kwargs: test_program)

# The Python tests run `replay`.
test('tracking', executable('tracking-test', 'camera_test.cpp', 'scenes_test.cpp', 'simulation_test.cpp',
  'track_test.cpp', 'zones_test.cpp', dependencies: [core_dep, gtest_dep, gmock_dep],
  kwargs: test_program), suite: 'quick', depends: replay, timeout: 300)
