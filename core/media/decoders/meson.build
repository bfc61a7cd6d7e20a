core_sources += files('boxes.cpp', 'candidates.cpp', 'decoder.cpp', 'decoder_list.cpp', 'keypoint_fields.cpp', 'list.cpp', 'nanodet.cpp',
  'value_checks.cpp', 'yolo.cpp', 'yolox.cpp', 'yunet.cpp')
subdir('heads')
