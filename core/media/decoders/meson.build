core_sources += files('candidates.cpp', 'decoder.cpp', 'decoder_list.cpp')
core_sources += files('boxes.cpp', 'yolox.cpp', 'yunet.cpp')
