executable('run-cases', files('run_cases.cpp', '../../pipelines/cli/npy.cpp'), dependencies: devices_dep,
  override_options: ['optimization=0'])
