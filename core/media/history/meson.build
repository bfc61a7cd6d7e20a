core_sources += files('clip_window.cpp', 'point_smoother.cpp', 'text_vote.cpp')
