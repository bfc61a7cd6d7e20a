project('sluice', 'cpp',
  version: '0.2.0',
  license: 'Apache-2.0',
  meson_version: '>=1.0.0',
  default_options: ['cpp_std=c++20', 'optimization=2', 'debug=false', 'warning_level=2'])

cpp = meson.get_compiler('cpp')
add_project_arguments('-fvisibility=hidden', '-fvisibility-inlines-hidden', '-Wshadow',
  '-Wno-missing-field-initializers', language: 'cpp')
root_include = include_directories('.')

# A subproject takes its parent's optimisation, and in a debug build no model would keep up with a camera.
if meson.is_subproject() and get_option('optimization') in ['0', 'g']
  add_project_arguments('-O2', language: 'cpp')
endif

# Where installed programs find our libraries, if the system's loader would not.
library_path = get_option('prefix') == '/usr' ? '' : get_option('prefix') / get_option('libdir')
manual_directory = get_option('datadir') / 'doc/sluice'
pkgconfig = import('pkgconfig')

# A wheel has all that is tagged so in the Python package's own folder.
wheel = get_option('wheel')
python = import('python').find_installation(pure: false)
package_directory = python.get_install_dir() / 'sluice'
in_wheel = wheel ? {'install_dir': package_directory, 'install_tag': 'wheel'} : {}
beside_itself = wheel ? ['-Wl,-rpath,$ORIGIN'] : []

subdir('core')
subdir('devices')
subdir('elements')
subdir('pipelines')
if gstreamer_dep.found()
  subdir('elements/loader')
endif
if get_option('tests') and not meson.is_subproject()
  subdir('tests')
endif
