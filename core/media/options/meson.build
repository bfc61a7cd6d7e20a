core_sources += files('inference_options.cpp')
