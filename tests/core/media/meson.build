media_tests = files('heads_test.cpp', 'picture_test.cpp', 'recipe_test.cpp', 'text_test.cpp')
media_tests += files('tolerance_map_test.cpp', 'conventions_test.cpp', 'label_files_test.cpp', 'dense_fallback_test.cpp')
media_test_deps = [core_dep, gtest_dep, gmock_dep]

# A build without GStreamer has no OpenCV to compare with.
if is_variable('opencv_dep')
  media_tests += files('opencv_test.cpp')
  media_test_deps += opencv_dep
endif

test('media', executable('media-test', media_tests, dependencies: media_test_deps, kwargs: test_program),
  suite: 'quick')
