library_include = include_directories('include')
library_core_deps = [devices_dep]
picture_source = 'picture_absent.cpp'
if has_pictures
  library_core_deps += [drawing_dep, pictures_dep]
  # Never built in this case, but declared so that the linter knows its flags.
  static_library('sluice-no-pictures', picture_source, include_directories: library_include, build_by_default: false)
  picture_source = 'picture_files.cpp'
endif
library_core = static_library('sluice-api', 'base.cpp', 'callback_queue.cpp', 'changed_results.cpp', 'decoder.cpp',
  'errors.cpp', 'frame_model.cpp', 'model.cpp', picture_source, 'results.cpp', 'tracking.cpp',
  cpp_args: '-DSLUICE_VERSION="@0@"'.format(meson.project_version()),
  include_directories: library_include, dependencies: library_core_deps, pic: true)

library_sources = []
library_deps = library_core_deps
if gstreamer_dep.found()
  # What the library and the command both need to run a pipeline.
  host_deps = [elements_dep, dependency('gstreamer-app-1.0', include_type: 'system'),
    dependency('gstreamer-audio-1.0', include_type: 'system')]
  host_dep = declare_dependency(dependencies: host_deps,
    link_with: static_library('sluice-host', 'buffers.cpp', 'host.cpp', 'properties.cpp', link_with: library_core,
      include_directories: library_include, dependencies: host_deps, pic: true))
  library_sources += files('pipeline.cpp', 'session.cpp')
  library_deps += host_dep
endif

# The one shared object that holds the core. It is never unloaded, since its threads outlive its users.
library_linking = {'link_depends': files('exports.map'), 'link_args': beside_itself + [
  '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map', '-Wl,-z,nodelete']}
sluice_lib = shared_library('sluice', library_sources, link_whole: library_core,
  include_directories: library_include, dependencies: library_deps, install: true,
  kwargs: library_linking + (wheel ? in_wheel : {'version': meson.project_version(), 'soversion': 0, 'install_rpath': library_path}))

install_subdir('include/sluice', install_dir: get_option('includedir'))
pkgconfig.generate(name: 'sluice', description: 'Neural network inference on tensors, frames and media streams',
  libraries: ['-L${libdir}', '-lsluice'])
to_prefix = '../..'
foreach part : get_option('libdir').split('/')
  to_prefix += '/..'
endforeach
foreach name : ['SluiceConfig.cmake', 'SluiceConfigVersion.cmake']
  configure_file(input: 'cmake' / name + '.in', output: name, install_dir: get_option('libdir') / 'cmake/Sluice',
    configuration: {'version': meson.project_version(),
      'to_prefix': to_prefix, 'includedir': get_option('includedir')})
endforeach
sluice_dep = declare_dependency(link_with: sluice_lib, include_directories: library_include)
meson.override_dependency('sluice', sluice_dep)

subdir('python')
