if not gstreamer_dep.found()
  subdir_done()
endif

marker_model = custom_target(input: 'marker_model.py',
  output: ['marker.onnx', 'marker.toml', 'nan.onnx', 'nan.toml',
    'level.onnx', 'level.toml', 'mirror.onnx', 'mirror.toml'],
  command: [find_program('python3'), '@INPUT@', '@OUTPUT0@'])

element_tests = executable('elements-test',
  'fixtures.cpp', 'glib_sanitizers.cpp',
  'analytics/analytics_test.cpp', 'analytics/streams_test.cpp',
  'base/async_test.cpp', 'base/negotiation_test.cpp',
  'inference/audio_test.cpp', 'inference/detect_test.cpp', 'inference/inference_test.cpp',
  'meta/geometry_test.cpp',
  'overlay/captions_test.cpp', 'overlay/pixels_test.cpp', 'overlay/placement_test.cpp', 'overlay/trails_test.cpp',
  '../../elements/drawing/placement.cpp',
  dependencies: [element_base_dep, analytics_dep, dependency('gstreamer-check-1.0', include_type: 'system'),
    opencv_dep, dependency('gtest'), gmock_dep],
  kwargs: test_program)

registry = {'GST_REGISTRY': meson.current_build_dir() / 'registry.bin'}
test('async-element', element_tests, args: '--gtest_filter=Async*', suite: ['quick', 'threaded'],
  env: registry, timeout: 120)
with_model = {'depends': [plugin, marker_model], 'timeout': 120,
  'env': registry + {
    'SLUICE_CACHE_DIR': meson.current_build_dir() / 'cache',
    'SLUICE_TEST_MARKER': marker_model[0].full_path(),
    'SLUICE_TEST_PLUGIN': plugin.full_path(),
  }}
test('elements', element_tests, args: '--gtest_filter=-Async*:Slow.*:Audio.*:RecordOrder.*:CaptionThreads.*',
  suite: 'quick', kwargs: with_model)
test('audio', element_tests, args: '--gtest_filter=Audio.*:RecordOrder.*', suite: ['quick', 'threaded'],
  kwargs: with_model)
test('caption threads', element_tests, args: '--gtest_filter=CaptionThreads.*', suite: ['quick', 'threaded'],
  kwargs: with_model)
test('elements-slow', element_tests, args: '--gtest_filter=Slow.*', kwargs: with_model)
subdir('memory')
subdir('source')
subdir('publish')
