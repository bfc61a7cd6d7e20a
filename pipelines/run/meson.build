run_dep = []
if not gstreamer_dep.found()
  subdir_done()
endif

subdir('page')
assets = {'/api/v1/openapi.json': 'web/openapi.json'}
foreach name : page_files
  assets += {name == 'index.html' ? '/' : '/page' / name: 'page' / name}
endforeach
entries = ''
foreach address, file : assets
  entries += '{"' + address + '", R"sluice(' + import('fs').read(file) + ')sluice"},\n'
endforeach
configure_file(input: 'assets.in', output: 'assets.inc', configuration: {'ENTRIES': entries})

run_sources = files('arguments.cpp', 'backlog.cpp', 'camera.cpp', 'camera_config.cpp', 'camera_events.cpp',
  'camera_probe.cpp', 'camera_settings.cpp', 'camera_streaming.cpp', 'camera_thread.cpp', 'config.cpp', 'disk.cpp',
  'elements.cpp', 'file_versions.cpp', 'fleet.cpp', 'home_assistant.cpp', 'log.cpp', 'metrics.cpp', 'models.cpp',
  'restreamer.cpp', 'run.cpp', 'secrets.cpp', 'site.cpp', 'systemd.cpp', 'table_reader.cpp', 'track_summaries.cpp',
  'trials.cpp')
run_deps = [host_dep, login_dep, json_dep, dependency('tomlplusplus'), dependency('libcrypto'), dependency('libsystemd'),
  dependency('libsoup-3.0', version: '>=3.2', include_type: 'system'), dependency('prometheus-cpp-core'),
  dependency('gstreamer-rtsp-server-1.0', include_type: 'system')]
subdir('history')
subdir('recording')
subdir('web')

# Nothing here touches pixels, and the parsers are large, so it is not worth optimising.
run_lib = static_library('sluice-run', run_sources, override_options: ['optimization=0'], link_with: history_lib,
  cpp_pch: standard_headers, dependencies: run_deps)
run_dep = declare_dependency(link_with: run_lib, dependencies: host_dep)
