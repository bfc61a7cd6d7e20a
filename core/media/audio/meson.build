core_sources += files('audio_job.cpp', 'audio_recipe.cpp', 'chunk_check.cpp', 'events.cpp', 'examples.cpp',
  'features.cpp', 'ports.cpp', 'windows.cpp')
