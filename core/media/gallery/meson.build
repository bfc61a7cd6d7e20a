core_sources += files('gallery.cpp', 'identities.cpp', 'listing.cpp', 'portraits.cpp')
