analytics_dep = dependency('gstreamer-analytics-1.0', version: '>=1.24', required: false, include_type: 'system')

meta_lib = shared_library('sluice-meta', 'results_meta.cpp', analytics_dep.found() ? 'analytics.cpp' : [],
  cpp_args: '-DSLUICE_ANALYTICS=@0@'.format(analytics_dep.found().to_int()),
  include_directories: root_include, dependencies: [gstreamer_dep, analytics_dep], soversion: 0, install: true)
meta_dep = declare_dependency(link_with: meta_lib, include_directories: root_include,
  dependencies: gstreamer_dep)
