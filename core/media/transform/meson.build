core_sources += files('luma_painter.cpp', 'map_painter.cpp', 'model_reach.cpp', 'tile_axis.cpp', 'transformer.cpp')
