gst_analytics = dependency('gstreamer-analytics-1.0', version: '>=1.24', required: false, include_type: 'system')
analytics_dep = declare_dependency(dependencies: gst_analytics,
  compile_args: '-DSLUICE_ANALYTICS=@0@'.format(gst_analytics.found().to_int()))

# The elements call these too, and the shared library does not export them.
regions_lib = static_library('sluice-regions', 'regions.cpp', dependencies: [core_dep, gstreamer_dep], pic: true)

# It takes only a few stateless helpers from the core, so that reading results loads no inference engine.
meta_include = include_directories('include')
meta_lib = shared_library('sluice-meta', 'results_meta.cpp', 'analytics.cpp', 'audio_meta.cpp',
  'c_api.cpp', link_with: regions_lib,
  include_directories: meta_include, dependencies: [core_dep, gstreamer_dep, analytics_dep],
  link_args: ['-Wl,--version-script=' + meson.current_source_dir() / 'exports.map', '-Wl,-z,nodelete'],
  link_depends: 'exports.map', install: true, kwargs: wheel ? in_wheel : {'soversion': 0})
meta_dep = declare_dependency(link_with: [meta_lib, regions_lib], include_directories: root_include,
  dependencies: gstreamer_dep)

meta_header = files('include/sluice/meta.h')
install_headers(meta_header, subdir: 'sluice')
pkgconfig.generate(name: 'sluice-meta', description: 'Reads and adds Sluice\'s results on GStreamer buffers',
  requires: 'gstreamer-1.0', libraries: ['-L${libdir}', '-lsluice-meta'])
sluice_meta_dep = declare_dependency(link_with: meta_lib, include_directories: meta_include,
  dependencies: gstreamer_dep)
meson.override_dependency('sluice-meta', sluice_meta_dep)

introspection = get_option('introspection').disable_auto_if(meson.is_cross_build())
if (find_program('g-ir-scanner', required: introspection).found()
    and dependency('gobject-introspection-1.0', required: introspection).found())
  add_languages('c', native: false)
  import('gnome').generate_gir(meta_lib, sources: meta_header, namespace: 'Sluice', nsversion: '0',
    includes: 'Gst-1.0', header: 'sluice/meta.h', export_packages: 'sluice-meta', dependencies: gstreamer_dep,
    extra_args: ['--quiet', '--warn-all'], fatal_warnings: get_option('werror'), install: true)
  import('python').find_installation().install_sources('python/gi/overrides/Sluice.py', pure: true,
    subdir: 'gi/overrides')
  meson.add_devenv({'PYTHONPATH': meson.current_source_dir() / 'python'}, method: 'prepend')
endif
