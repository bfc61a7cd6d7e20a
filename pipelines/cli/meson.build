# The command line parser is large and runs once, so it is not worth optimising.
cli_main = static_library('sluice-main', 'main.cpp', override_options: ['optimization=0'],
  cpp_args: '-DSLUICE_VERSION="@0@"'.format(meson.project_version()),
  dependencies: [devices_dep, dependency('CLI11')])

sluice_cli = executable('sluice',
  files('bench.cpp', 'commands.cpp', 'inspect.cpp', 'job.cpp', 'npy.cpp', 'ops.cpp', 'progress.cpp'),
  link_whole: cli_main, dependencies: [devices_dep, json_dep, models_dep], install: true)
