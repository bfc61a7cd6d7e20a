run_dep = []
if not gstreamer_dep.found()
  subdir_done()
endif

configure_file(input: text_literal, output: 'page.html.inc', configuration: {'TEXT': import('fs').read('page.html')})

run_sources = files('arguments.cpp', 'camera.cpp', 'camera_thread.cpp', 'config.cpp', 'disk.cpp', 'elements.cpp',
  'fleet.cpp', 'http_server.cpp', 'log.cpp', 'metrics.cpp', 'models.cpp', 'run.cpp', 'secrets.cpp',
  'systemd.cpp', 'trials.cpp', 'web.cpp')
run_deps = [host_dep, login_dep, json_dep, dependency('tomlplusplus'), dependency('libcrypto'), dependency('libsystemd'),
  dependency('libsoup-3.0', version: '>=3.2', include_type: 'system'), dependency('prometheus-cpp-core')]
subdir('recording')

# Nothing here touches pixels, and the parsers are large, so it is not worth optimising.
run_lib = static_library('sluice-run', run_sources, override_options: ['optimization=0'], dependencies: run_deps)
run_dep = declare_dependency(link_with: run_lib, dependencies: host_dep)
