if not gstreamer_dep.found()
  subdir_done()
endif

reshape_model = custom_target(input: 'reshape_model.py', output: 'reshape.onnx',
  env: {'PYTHONPATH': meson.project_source_root() / 'tests', 'PYTHONDONTWRITEBYTECODE': '1'},
  command: [find_program('python3'), '@INPUT@', '@OUTPUT@'])

# It sees only what an app sees: the public headers and the shared libraries. The first file has the test that must run first.
library_test = executable('library-test', 'library_test.cpp', 'model_test.cpp', 'pipeline_test.cpp',
  'results_test.cpp', '../../elements/glib_sanitizers.cpp',
  dependencies: [sluice_dep, sluice_meta_dep, gtest_dep, gmock_dep], kwargs: test_program)
with_models = {'depends': [plugin, marker_model, reshape_model], 'timeout': 300,
  'env': with_model['env'] + {'SLUICE_TEST_RESHAPE': reshape_model.full_path(), 'G_SLICE': 'always-malloc',
    'GLIBC_TUNABLES': 'glibc.malloc.tcache_count=0'}}
test('library', library_test, args: '--gtest_filter=-Slow.*', suite: ['quick', 'threaded'], kwargs: with_models)
test('library-slow', library_test, args: '--gtest_filter=Slow.*', kwargs: with_models)
