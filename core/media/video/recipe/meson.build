core_sources += files('family_choice.cpp', 'fitter.cpp', 'picture_input.cpp', 'recipe.cpp', 'starting_point.cpp')
