core_sources += files('attributes.cpp', 'classify.cpp', 'detect.cpp', 'heat_map_head.cpp', 'heat_maps.cpp',
  'keypoint_head.cpp', 'landmarks.cpp', 'output_picture.cpp', 'planes.cpp', 'presence.cpp',
  'segment.cpp', 'simcc.cpp')
