core_sources += files('blobs.cpp', 'candidates.cpp', 'decoder.cpp', 'decoder_list.cpp', 'extras.cpp', 'keypoint_fields.cpp',
  'list.cpp', 'suppression.cpp', 'text_map.cpp', 'value_checks.cpp')
subdir('dense')
subdir('heads')
