core_sources += files('candidates.cpp', 'decoder.cpp', 'decoder_list.cpp', 'extras.cpp', 'keypoint_fields.cpp',
  'list.cpp', 'suppression.cpp', 'value_checks.cpp')
subdir('dense')
subdir('heads')
