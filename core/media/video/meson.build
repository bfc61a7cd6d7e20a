core_sources += files('alpha.cpp', 'analyser.cpp', 'batches.cpp', 'frame_job.cpp', 'frame_planner.cpp', 'line_widths.cpp',
  'model_probe.cpp', 'model_sizes.cpp', 'object_crop.cpp', 'object_filter.cpp', 'reframing.cpp', 'tiles.cpp',
  'video_model.cpp')
subdir('recipe')
subdir('trial')
