core_sources += files('conventions.cpp', 'plausibility.cpp', 'trial.cpp')
