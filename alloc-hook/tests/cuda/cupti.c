/* Stands in for CUPTI: keeps one subscriber, and tells it of the driver calls that it enabled. */
#include <stdint.h>
#include <stdlib.h>

enum { DRIVER_API = 1, IDS = 1024 };
typedef void (*Callback)(void *user, uint32_t domain, uint32_t id, const void *data);

static Callback callback;
static void *user_data;
static char enabled[IDS];

/* The test chooses a function's result through the environment. */
static int result(const char *name) {
    const char *value = getenv(name);
    return value ? atoi(value) : 0;
}

int cuptiSubscribe(void **subscriber, Callback function, void *user) {
    int code = result("SUBSCRIBE_RESULT");
    if (code == 0) {
        *subscriber = &callback;
        callback = function;
        user_data = user;
    }
    return code;
}

int cuptiEnableCallback(uint32_t on, void *subscriber, uint32_t domain, uint32_t id) {
    if (subscriber != &callback || domain != DRIVER_API || id >= IDS) return 1;
    enabled[id] = on;
    return result("ENABLE_RESULT");
}

int cuptiUnsubscribe(void *subscriber) {
    if (subscriber != &callback) return 1;
    callback = NULL;
    return 0;
}

void inside_cupti(uint32_t id, const void *data) {
    if (callback && enabled[id]) callback(user_data, DRIVER_API, id, data);
}
