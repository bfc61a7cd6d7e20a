core_sources += files('batch_ladder.cpp', 'compile_cache.cpp', 'device_events.cpp', 'executable.cpp',
  'key_value_cache.cpp', 'model.cpp', 'model_file.cpp', 'partitions.cpp', 'scheduler.cpp', 'stream_state.cpp',
  'verify.cpp', 'weights.cpp', 'worker.cpp')
core_sources += custom_target(output: 'fingerprints.inc', build_always_stale: true,
  command: [find_program('fingerprint.sh'), meson.project_source_root(), '@OUTPUT@'])
subdir('failover')
