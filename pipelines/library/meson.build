library_sources = files('base.cpp', 'callback_queue.cpp', 'decoder.cpp', 'model.cpp', 'results.cpp')
library_deps = [devices_dep]
if gstreamer_dep.found()
  # What the library and the command both need to run a pipeline.
  host_deps = [elements_dep, dependency('gstreamer-app-1.0', include_type: 'system')]
  host_dep = declare_dependency(dependencies: host_deps,
    link_with: static_library('sluice-host', 'host.cpp', 'properties.cpp', dependencies: host_deps, pic: true))
  library_sources += files('buffers.cpp', 'pipeline.cpp')
  library_deps += [host_dep, dependency('gstreamer-audio-1.0', include_type: 'system')]
endif

# The one shared object that holds the core. It is never unloaded, since its threads outlive its users.
library_include = include_directories('include')
sluice_lib = shared_library('sluice', library_sources,
  cpp_args: '-DSLUICE_VERSION="@0@"'.format(meson.project_version()),
  include_directories: library_include, dependencies: library_deps,
  link_args: ['-Wl,--version-script=' + meson.current_source_dir() / 'exports.map', '-Wl,-z,nodelete'],
  link_depends: 'exports.map', version: meson.project_version(), soversion: 0,
  install: true, install_rpath: library_path)

install_subdir('include/sluice', install_dir: get_option('includedir'))
pkgconfig.generate(name: 'sluice', description: 'Neural network inference on tensors, frames and media streams',
  libraries: ['-L${libdir}', '-lsluice'])
sluice_dep = declare_dependency(link_with: sluice_lib, include_directories: library_include)
meson.override_dependency('sluice', sluice_dep)
