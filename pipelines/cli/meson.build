# The command line parser is large and runs once, so it is not worth optimising.
cli_main = static_library('sluice-main', 'main.cpp', 'process_flags.cpp', override_options: ['optimization=0'],
  cpp_args: ['-DSLUICE_VERSION="@0@"'.format(meson.project_version()),
    '-DSLUICE_HAS_GSTREAMER=@0@'.format(gstreamer_dep.found().to_int())],
  dependencies: [devices_dep, dependency('CLI11')])

quantize_dep = []
if gstreamer_dep.found()
  quantize_dep = declare_dependency(sources: files('bench_video.cpp', 'footage.cpp', 'quantize.cpp',
      'quantize_fixed.cpp', 'try_descriptions.cpp'),
    dependencies: [host_dep, element_deps])
endif

sluice_cli = executable('sluice',
  files('bench.cpp', 'commands.cpp', 'inspect.cpp', 'model_setup.cpp', 'models.cpp', 'npy.cpp', 'ops.cpp',
    'progress.cpp'),
  link_whole: cli_main, dependencies: [devices_dep, json_dep, process_dep, quantize_dep, run_dep],
  link_args: beside_itself, install: true, kwargs: wheel ? in_wheel : {'install_rpath': library_path})
meson.override_find_program('sluice', sluice_cli)
