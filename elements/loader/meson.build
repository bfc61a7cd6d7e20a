origin = get_option('package-origin')
details = configuration_data()
details.set_quoted('PACKAGE', meson.project_name())
details.set_quoted('PACKAGE_VERSION', meson.project_version())
details.set_quoted('GST_PACKAGE_NAME', get_option('package-name'))
details.set_quoted('GST_PACKAGE_ORIGIN', origin != '' ? origin : 'file://' + get_option('prefix') / manual_directory)
configure_file(output: 'package.h', configuration: details)

# GStreamer lists a plugin's elements anew only when its file changes, hence link_depends.
plugin = shared_library('gstsluice', 'loader.cpp',
  include_directories: root_include, dependencies: gstreamer_dep, link_with: sluice_lib, link_depends: sluice_lib,
  install: true, install_dir: get_option('libdir') / 'gstreamer-1.0', install_rpath: library_path)

meson.add_devenv({'GST_PLUGIN_PATH': meson.current_build_dir()}, method: 'prepend')
