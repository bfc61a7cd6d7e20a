meta_lib = shared_library('sluice-meta', 'results_meta.cpp',
  include_directories: root_include, dependencies: gstreamer_dep, soversion: 0, install: true)
meta_dep = declare_dependency(link_with: meta_lib, include_directories: root_include,
  dependencies: gstreamer_dep)
