// What the sanitizers must be told about a GLib that is not instrumented and has no symbols.

#ifdef __SANITIZE_ADDRESS__
#include <cstddef>

// GLib allocates its table of quarks as it loads, and by design never frees a table that it has outgrown. A
// suppression could only name g_malloc, which would hide every leak of a GLib object.
const volatile void* first_quark_table = nullptr;

extern "C" __attribute__((visibility("default"))) void __sanitizer_malloc_hook(const volatile void* memory,
                                                                               size_t bytes) {
  constexpr size_t kTableBytes = 2048 * sizeof(char*);
  if (first_quark_table == nullptr && bytes == kTableBytes) first_quark_table = memory;
}
#endif

// ThreadSanitizer cannot see GLib's locks, queues and reference counts, which are futexes and atomics in code
// that is not instrumented. These stand in front of those functions and tell it the order that they impose.

#ifdef __SANITIZE_THREAD__
#include <dlfcn.h>
#include <gst/gst.h>
#include <sanitizer/tsan_interface.h>

#define REAL(name) static const auto real = reinterpret_cast<decltype(&name)>(dlsym(RTLD_NEXT, #name))

// For functions whose first parameter is what threads meet at. One that waits gives it up, then takes it
// again.
#define ORDERS(result, name, releases, acquires, parameters, ...)             \
  extern "C" __attribute__((visibility("default"))) result(name) parameters { \
    REAL(name);                                                               \
    if (releases) __tsan_release(place);                                      \
    const Acquire acquire{(acquires) ? place : nullptr};                      \
    return real(__VA_ARGS__);                                                 \
  }

namespace {

struct Acquire {
  ~Acquire() {
    if (place != nullptr) __tsan_acquire(place);
  }
  void* place;
};

}  // namespace

ORDERS(void, g_mutex_lock, false, true, (GMutex * place), place)
ORDERS(gboolean, g_mutex_trylock, false, true, (GMutex * place), place)
ORDERS(void, g_mutex_unlock, true, false, (GMutex * place), place)
ORDERS(void, g_rec_mutex_lock, false, true, (GRecMutex * place), place)
ORDERS(gboolean, g_rec_mutex_trylock, false, true, (GRecMutex * place), place)
ORDERS(void, g_rec_mutex_unlock, true, false, (GRecMutex * place), place)
ORDERS(void, g_cond_wait, true, true, (GCond * signal, GMutex* place), signal, place)
ORDERS(gboolean, g_cond_wait_until, true, true, (GCond * signal, GMutex* place, gint64 end), signal, place,
       end)
ORDERS(void, g_async_queue_push, true, false, (GAsyncQueue * place, gpointer item), place, item)
ORDERS(gpointer, g_async_queue_try_pop, false, true, (GAsyncQueue * place), place)
ORDERS(gpointer, g_async_queue_timeout_pop, false, true, (GAsyncQueue * place, guint64 wait), place, wait)

// Whoever drops the last reference frees the object inside the call, after all the others.
#define UNREFERENCES(name, Type)                                              \
  extern "C" __attribute__((visibility("default"))) void(name)(Type object) { \
    REAL(name);                                                               \
    __tsan_release(object);                                                   \
    __tsan_acquire(object);                                                   \
    real(object);                                                             \
  }

UNREFERENCES(gst_mini_object_unref, GstMiniObject*)
UNREFERENCES(g_object_unref, gpointer)
#endif
