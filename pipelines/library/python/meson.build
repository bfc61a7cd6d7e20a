wanted = get_option('python').disable_auto_if(meson.is_subproject() or meson.is_cross_build())
if wheel
  wanted = true
endif
python_dep = python.dependency(required: wanted, include_type: 'system')
pybind11_dep = dependency('pybind11', version: '>=2.10', required: wanted, include_type: 'system')
if not (python_dep.found() and pybind11_dep.found())
  subdir_done()
endif

binding = {'include_directories': [root_include, library_include], 'dependencies': [python_dep, pybind11_dep]}
bindings_lib = static_library('sluice-python', 'native/data.cpp', 'native/glue.cpp', 'native/models.cpp',
  'native/results.cpp', pic: true, kwargs: binding)
core_module = files('native/core.cpp')
pipeline_module = files('native/pipeline.cpp')
subdir('sluice')
meson.add_devenv({'PYTHONPATH': meson.current_build_dir()}, method: 'prepend')
