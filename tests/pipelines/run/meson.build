if not gstreamer_dep.found()
  subdir_done()
endif

test('history', executable('history-test', 'history_test.cpp', link_with: history_lib,
  dependencies: [core_dep, glib_dep, gtest_dep], kwargs: test_program), suite: ['quick', 'threaded'])
