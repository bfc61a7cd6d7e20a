media_tests = files(
  'changes/dense_fallback_test.cpp', 'changes/tolerance_map_test.cpp',
  'decoders/conventions_test.cpp', 'decoders/dense_test.cpp', 'decoders/heads_test.cpp', 'decoders/keypoints_test.cpp',
  'decoders/planting_test.cpp',
  'descriptions/label_files_test.cpp',
  'gallery/identities_test.cpp',
  'history/history_test.cpp',
  'records/text_test.cpp',
  'results/kinds_test.cpp',
  'speech/transcriber_test.cpp', 'speech/whisper_test.cpp',
  'transform/transform_test.cpp',
  'video/crop_shapes_test.cpp', 'video/object_crop_test.cpp', 'video/picture_test.cpp', 'video/recipe_test.cpp')
media_test_deps = [core_dep, gtest_dep, gmock_dep]

# A build without GStreamer has no OpenCV to compare with.
if is_variable('opencv_dep')
  media_tests += files('video/opencv_test.cpp', 'video/warp_opencv_test.cpp')
  media_test_deps += opencv_dep
endif

test('media', executable('media-test', media_tests, dependencies: media_test_deps, kwargs: test_program),
  suite: 'quick')

subdir('tracking')
