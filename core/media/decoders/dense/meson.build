core_sources += files('anchors.cpp', 'box_checks.cpp', 'box_coding.cpp', 'checks.cpp', 'dense_decoder.cpp',
  'field_map.cpp', 'keypoint_coding.cpp', 'layout.cpp', 'output_match.cpp', 'presets.cpp', 'score_checks.cpp',
  'scoring.cpp', 'yolo_checks.cpp')
