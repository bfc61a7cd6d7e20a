core_sources += files('alpha.cpp', 'analyser.cpp', 'batches.cpp', 'frame_job.cpp', 'line_widths.cpp', 'model_probe.cpp',
  'object_filter.cpp', 'reframing.cpp', 'tiles.cpp', 'video_model.cpp')
subdir('recipe')
subdir('trial')
