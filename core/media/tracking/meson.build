core_sources += files('assignment.cpp', 'association.cpp', 'camera_motion.cpp', 'classes.cpp', 'clutter.cpp',
  'duplicates.cpp', 'kalman_filter.cpp', 'label_vote.cpp', 'motion.cpp', 'parts.cpp', 'relink.cpp',
  'stillness.cpp', 'stream_clock.cpp', 'tracker.cpp')
subdir('zones')
